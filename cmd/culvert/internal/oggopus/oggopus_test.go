package oggopus

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/speech"
	"github.com/culvert/culvert/internal/test/testneed"
	"github.com/culvert/culvert/sdk/voice"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// recordTwice has a speaker say the same at 3 s and at 10 s, with a new clock, and with frames lost, swapped, doubled and wild.
func recordTwice(t *testing.T, spoken []float32) (path string, track *Track) {
	path = filepath.Join(t.TempDir(), "alice.opus")
	file, err := os.Create(path)
	must(t, err)
	track, err = NewTrack(file, "alice=\n")
	must(t, err)
	packets := speech.Packets(t, spoken)
	for origin, at := range []int64{3 * second, 10 * second} {
		for i := range packets {
			sent := map[int][]int{10: {}, 20: {21}, 21: {20, 20}}[i]
			if sent == nil {
				sent = []int{i}
			}
			for _, n := range sent {
				frame := voice.Frame{Timestamp: uint32(origin<<30 + n*twentyMs - second), Start: n == 0, Packet: packets[n]}
				if n == 40 {
					frame.Timestamp += 1 << 29
				}
				must(t, track.Add(at+int64(i*twentyMs), frame))
			}
		}
	}
	return path, track
}

func TestATrackKeepsSpeechInItsPlace(t *testing.T) {
	spoken := speech.Synthesise(1, 2)
	path, track := recordTwice(t, spoken)
	if killed := speech.LoadOgg(t, path); speech.Match(spoken, killed) < speech.Alike {
		t.Error("the file does not play before it is closed")
	}
	must(t, track.Close(15*second))
	pcm := speech.LoadOgg(t, path)
	for _, at := range []int{3 * second, 10 * second} {
		if score := speech.Match(spoken, pcm[at:][:len(spoken)]); score < 0.9 || voice.Level(pcm[at-second/2:at]) > 1 {
			t.Errorf("at %d s it scores %.2f, after a level of %d", at/second, score, voice.Level(pcm[at-second/2:at]))
		}
	}
	if math.Abs(float64(len(pcm)-15*second)) > shortest || track.Dropped != 2 {
		t.Errorf("it has %d samples, and dropped %d frames", len(pcm), track.Dropped)
	}
}

func TestAFloodFillsNoMoreThanItsTime(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "flood.opus"))
	must(t, err)
	track, err := NewTrack(file, "mallory")
	must(t, err)
	for i := range uint32(5000) {
		must(t, track.Add(0, voice.Frame{Timestamp: i * twentyMs, Start: i%2 == 0, Packet: silence(twentyMs)}))
	}
	if must(t, track.Close(0)); track.written > maxAhead+twentyMs {
		t.Errorf("it holds %d samples", track.written)
	}
}

func TestOpusinfoAcceptsARecording(t *testing.T) {
	opusinfo := testneed.Program(t, "opusinfo")
	path, track := recordTwice(t, speech.Synthesise(1, 2))
	must(t, track.Close(15*second))
	if output, err := exec.Command(opusinfo, path).CombinedOutput(); err != nil || bytes.Contains(bytes.ToLower(output), []byte("warning")) {
		t.Errorf("%v:\n%s", err, output)
	}
}

func samplesOf(file []byte) (samples int, _ error) {
	reader, err := NewReader(bytes.NewReader(file))
	for err == nil {
		var packet []byte
		if packet, _, err = reader.Next(); len(packet) > voice.MaxPacketSize {
			return samples, voice.ErrNotVoice
		}
		samples += voice.Samples(packet)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return samples, err
}

func TestWhatOpusencWritesIsRead(t *testing.T) {
	opusenc, wav := testneed.Program(t, "opusenc"), speech.SaveWAV(t, speech.Synthesise(1, 1))
	for _, flags := range []string{"--framesize 2.5", "--framesize 60 --bitrate 256", "--bitrate 6 --speech", "--picture ../../../../docs/playground.png"} {
		file, err := exec.Command(opusenc, slices.Concat(strings.Fields(flags), []string{"--quiet", wav, "-"})...).Output()
		must(t, err)
		if samples, err := samplesOf(slices.Concat(file, file)); err != nil || samples < 2*second || samples > 2*second+second/5 {
			t.Errorf("%s, twice over: %d samples, %v", flags, samples, err)
		}
	}
}

func TestOtherFilesAreNamed(t *testing.T) {
	wav, err := os.ReadFile(speech.SaveWAV(t, nil))
	must(t, err)
	ogg, err := os.ReadFile(speech.SaveOgg(t, speech.Synthesise(1, 1)))
	must(t, err)
	for want, file := range map[string][]byte{
		"it is WAV": wav, "it is empty": nil, "text/plain": []byte("hello"), "Ogg Vorbis": slices.Concat(ogg[:28], []byte("\x01vorbis")),
		"header is damaged": ogg[:40], "cut short after": ogg[:len(ogg)-9],
	} {
		if _, err := samplesOf(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
