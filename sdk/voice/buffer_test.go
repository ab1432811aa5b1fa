package voice

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"testing"
)

// lookahead is what libopus adds between the microphone and a packet.
const lookahead = 312

// link is a speaker's way to a listener. Times are in milliseconds.
type link struct {
	seconds, oneWay, jitter int
	loss, drift             float64
	stallAt                 int
	talk, pause             int // in frames
}

type heard struct {
	// delays are from mouth to ear, by the millisecond at which the frame was spoken.
	at, delays []float64
	concealed  float64
}

func (l link) run() (h heard) {
	random := rand.New(rand.NewPCG(1, 2))
	var arrivals []arrival
	spokenAt, sent := map[uint32]int64{}, 0
	for i := range l.seconds * 50 {
		place := i % (l.talk + l.pause)
		if place >= l.talk {
			continue
		}
		frame := Frame{Timestamp: uint32(i * frameLength), Start: place == 0, End: place == l.talk-1, Packet: speech(true)}
		spoken := int64(float64(i*frameLength) * (1 + l.drift))
		at := spoken + frameLength + int64(l.oneWay*millisecond+random.IntN(l.jitter*millisecond+1))
		if stall := int64(l.stallAt * millisecond); stall > 0 && at >= stall {
			at = max(at, stall+500*millisecond)
		}
		if spokenAt[frame.Timestamp], sent = spoken, sent+1; random.Float64() >= l.loss {
			arrivals = append(arrivals, arrival{frame, spoken, at})
		}
	}
	stats := listen(arrivals, func(now int64, step Step) {
		if spoken := spokenAt[step.Timestamp]; step.Action == Decode {
			h.at, h.delays = append(h.at, float64(spoken)/millisecond), append(h.delays, float64(now-spoken+lookahead)/millisecond)
		}
	})
	h.concealed = float64(max(stats.Concealed, sent-stats.Decoded-stats.Repaired)) / float64(sent)
	return h
}

// worst is the longest delay of what was spoken in a span of seconds.
func (h heard) worst(from, to float64) float64 {
	first, _ := slices.BinarySearch(h.at, from*1000)
	last, _ := slices.BinarySearch(h.at, to*1000)
	return slices.Max(h.delays[first:last])
}

var measures = []struct {
	name    string
	measure func() float64
	limit   float64
}{
	{"clean-ms", func() float64 { return link{seconds: 60, oneWay: 40, talk: 150, pause: 50}.run().worst(0, 60) }, 110},
	{"clean-settled-ms", func() float64 { return link{seconds: 60, oneWay: 40, talk: 150, pause: 50}.run().worst(4, 60) }, 110},
	{"bad-ms", func() float64 { return badLink.run().worst(0, 120) }, 190},
	{"bad-concealed-%", func() float64 { return 100 * badLink.run().concealed }, 2},
	{"3s-after-stall-extra-ms", func() float64 {
		h := link{seconds: 30, oneWay: 40, talk: 1500, stallAt: 10_000}.run()
		return h.worst(13.4, 30) - h.worst(5, 9)
	}, 3},
	{"slow-clock-gain-ms", func() float64 { return gain(200e-6) }, 3},
	{"fast-clock-gain-ms", func() float64 { return gain(-200e-6) }, 3},
}

var badLink = link{seconds: 120, oneWay: 40, jitter: 30, loss: 0.05, talk: 150, pause: 50}

// gain is over ten minutes with no pause.
func gain(drift float64) float64 {
	h := link{seconds: 600, oneWay: 40, talk: 30_000, drift: drift}.run()
	return h.worst(590, 600) - h.worst(10, 20) + 1000*h.concealed
}

// The link is simulated, so these are exact.
func TestDelayAndConcealment(t *testing.T) {
	for _, m := range measures {
		if got := m.measure(); got >= m.limit {
			t.Errorf("%s is %.2f, and must be under %v", m.name, got, m.limit)
		}
	}
}

func BenchmarkSimulatedLink(b *testing.B) {
	for _, m := range measures {
		b.ReportMetric(m.measure(), m.name)
	}
}

func TestTheManualsExamples(t *testing.T) {
	manual, err := os.ReadFile("../../docs/voice-protocol.md")
	rows := regexp.MustCompile("(?m)\\| `([0-9a-f ]+)` \\|\r?$").FindAllSubmatch(manual, -1)
	examples := []Frame{{Timestamp: 960, Start: true, Packet: []byte{0xf8, 0xff, 0xfe}}, {Timestamp: 1<<32 - 1, End: true, Packet: []byte{0x48}}}
	if err != nil || len(rows) != len(examples) {
		t.Fatalf("the manual has %d examples: %v", len(rows), err)
	}
	for i, example := range examples {
		want, _ := hex.DecodeString(string(bytes.ReplaceAll(rows[i][1], []byte(" "), nil)))
		if got, err := Parse(want); err != nil || !bytes.Equal(example.Append(nil), want) || !bytes.Equal(got.Append(nil), want) || Samples(got.Packet) != frameLength {
			t.Errorf("%x was read as %+v, %v", want, got, err)
		}
	}
}

// FuzzBuffer cuts its input into payloads, each after its length and the time since the last.
func FuzzBuffer(f *testing.F) {
	f.Add([]byte("\x08\x14\xa1\x00\x00\x00\x00\x48\xc0\x00\x08\x14\xa0\x00\x00\x07\x80\x48\xc0\x00\x07\x00\xa2\x80\x00\x00\x00\xfb\x30"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var arrivals []arrival
		for at := int64(0); len(input) >= 2 && len(input) >= 2+int(input[0]); input = input[2+int(input[0]):] {
			at += int64(input[1]) * millisecond
			if frame, err := Parse(input[2 : 2+int(input[0])]); err == nil {
				arrivals = append(arrivals, arrival{Frame: frame, at: at})
			}
		}
		listen(arrivals, func(now int64, step Step) {
			last := arrivals[len(arrivals)-1].at
			if step.Samples%shortestFrame != 0 || step.Samples <= 0 || step.Samples > longestPacket || now > last+maxWaiting*longestPacket+memory {
				t.Fatalf("at %d: %+v", now, step)
			}
		})
	})
}
