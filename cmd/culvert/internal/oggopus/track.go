package oggopus

import (
	"bytes"
	"errors"
	"os"
	"slices"

	"github.com/pion/rtp"
	"github.com/pion/webrtc/v4/pkg/media/oggwriter"

	"github.com/culvert/culvert/sdk/voice"
)

const (
	second = voice.SampleRate
	// preSkip is how much of a file's start the writer's header tells players to discard.
	preSkip = 3840
	// A recording is in no hurry, so a frame waits far longer for those before it than a listener would.
	reorderTime = 1 * second
	maxWaiting  = 512
	// A speaker's timestamps are believed while they keep its track this near to the recording's own clock.
	maxAhead, maxBehind = 2 * second, 5 * second
	// Up to this much of a gap is left for the player to conceal, and a longer one is silent.
	maxConcealed = second * 80 / 1000

	shortest, twentyMs = second / 400, second / 50
)

// Track writes one speaker's frames to a file that starts when the recording did. Times are samples since then. Each packet
// is on disk as soon as it is placed, so the file plays whenever its writer is killed.
type Track struct {
	// Dropped counts the frames that came twice, too late, or faster than anyone speaks.
	Dropped int

	file    *os.File
	writer  *oggwriter.Writer
	out     *oggwriter.Track
	waiting []arrival
	written int64
	next    uint32 // the timestamp that would follow on
	last    byte   // the first byte of the last packet
	begun   bool
}

type arrival struct {
	voice.Frame
	at int64
}

// NewTrack takes over the file.
func NewTrack(file *os.File, speaker string) (t *Track, err error) {
	t = &Track{file: file, written: -preSkip}
	if t.writer, err = oggwriter.NewWriter(file, oggwriter.WithSeekableOutput(file), oggwriter.WithChannelCount(1)); err == nil {
		t.out, err = t.writer.NewTrack(0, oggwriter.WithUserComments(oggwriter.UserComment{Comment: "ARTIST", Value: speaker}))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return t, nil
}

// Add takes a frame, and keeps its packet.
func (t *Track) Add(now int64, frame voice.Frame) error {
	i := len(t.waiting)
	for i > 0 && isShortlyBefore(frame.Timestamp, t.waiting[i-1].Timestamp) {
		i--
	}
	t.waiting = slices.Insert(t.waiting, i, arrival{frame, now})
	return t.Advance(now)
}

func isShortlyBefore(a, b uint32) bool { return b-a-1 < maxBehind }

// Advance writes the frames that have waited long enough.
func (t *Track) Advance(now int64) (err error) {
	for err == nil && len(t.waiting) > 0 && (now-t.waiting[0].at >= reorderTime || len(t.waiting) > maxWaiting) {
		first := t.waiting[0]
		t.waiting = slices.Delete(t.waiting, 0, 1)
		err = t.place(first)
	}
	return err
}

func (t *Track) place(frame arrival) (err error) {
	gap := int64(int32(frame.Timestamp - t.next))
	ahead := t.written + gap - frame.at
	switch {
	case t.begun && isShortlyBefore(frame.Timestamp, t.next), t.written > frame.at+maxAhead:
		t.Dropped++
		return nil
	case !t.begun || frame.Start || gap < 0 || ahead > maxAhead || ahead < -maxBehind:
		// Each stretch of speech is placed by its own arrival, so that no clock's drift adds up.
		err = t.fill(frame.at-t.written, false)
	default:
		err = t.fill(gap, gap <= maxConcealed)
	}
	t.begun, t.next, t.last = true, frame.Timestamp+uint32(voice.Samples(frame.Packet)), frame.Packet[0]
	return errors.Join(err, t.write(frame.Packet))
}

func (t *Track) fill(samples int64, lost bool) (err error) {
	for end := t.written + samples; err == nil && end-t.written >= shortest; {
		packet := []byte{t.last &^ 3} // an empty frame like the last stands for a lost one
		if !lost || int64(voice.Samples(packet)) > end-t.written {
			packet = silence(end - t.written)
		}
		err = t.write(packet)
	}
	return err
}

// silence is the longest silent packet that lasts no more than so many samples.
func silence(samples int64) []byte {
	const celt, mostFrames = 0xe0, 6 // the configuration of 2.5 ms, after which each doubles
	silent := []byte{0xff, 0xfe}
	if samples >= mostFrames*twentyMs {
		return append([]byte{celt | 3<<3 | 3, mostFrames}, bytes.Repeat(silent, mostFrames)...)
	}
	doublings := byte(0)
	for doublings < 3 && shortest<<(doublings+1) <= samples {
		doublings++
	}
	return append([]byte{celt | doublings<<3}, silent...)
}

func (t *Track) write(packet []byte) error {
	t.written += int64(voice.Samples(packet))
	return t.out.WriteRTP(&rtp.Packet{Payload: packet})
}

// Close writes what is waiting, and silence up to now, so that all of a recording's files are as long.
func (t *Track) Close(now int64) error {
	err := errors.Join(t.Advance(now+reorderTime), t.fill(now-t.written, false), t.writer.Close())
	if closing := t.file.Close(); !errors.Is(closing, os.ErrClosed) {
		err = errors.Join(err, closing)
	}
	return err
}
