package voice

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

const (
	// SilentLevel is 60 dB below full scale. No quieter frame starts speech.
	SilentLevel = pipe.MaxLevel - 60
	// hangover keeps speech going through the pauses between words.
	hangover = 300 * millisecond
	// A source that is this far behind the clock has paused.
	maxLag = 200 * millisecond
)

// Level is how loud some samples are, from 1 to [pipe.MaxLevel]. Full scale is 1.
func Level(pcm []float32) int {
	var energy float64
	for _, sample := range pcm {
		energy += float64(sample) * float64(sample)
	}
	decibels := 10 * math.Log10(energy/float64(len(pcm)))
	if !(decibels > 1-pipe.MaxLevel) {
		return 1
	}
	return pipe.MaxLevel + int(math.Round(min(decibels, 0)))
}

// Duration converts samples to time.
func Duration(samples int64) time.Duration {
	return time.Duration(samples) * (time.Second / 8000) / (SampleRate / 8000)
}

// SamplesIn converts time to samples.
func SamplesIn(d time.Duration) int64 {
	return int64(d) * (SampleRate / 8000) / int64(time.Second/8000)
}

// Sender speaks into a pipe. It is for one goroutine.
type Sender struct {
	pipe     *sdk.Pipe
	began    time.Time
	origin   uint32
	position int64 // samples since it began
	speaking bool
	quiet    int // samples in a row
	payload  []byte
}

// NewSender returns a sender that is silent.
func NewSender(p *sdk.Pipe) *Sender {
	return &Sender{pipe: p, began: time.Now(), origin: rand.Uint32()}
}

// Due is when the next packet follows on from the last. A source with no clock of its own, such as a file, waits for it.
func (s *Sender) Due() time.Time { return s.began.Add(Duration(s.position)) }

// Send takes the next Opus packet and its [Level]. It sends nothing in silence, and marks where speech starts and ends.
// Last ends the speech at once, as when a key is released.
func (s *Sender) Send(packet []byte, level int, last bool) error {
	samples := Samples(packet)
	if samples == 0 || len(packet) > MaxPacketSize {
		return ErrNotVoice
	}
	if now := SamplesIn(time.Since(s.began)); now-s.position > maxLag {
		s.position, s.speaking = now, false
	}
	if s.quiet += samples; level >= SilentLevel {
		s.quiet = 0
	}
	frame := Frame{Timestamp: s.origin + uint32(s.position), Start: !s.speaking, End: last || s.quiet >= hangover, Packet: packet}
	if s.position += int64(samples); !s.speaking && level < SilentLevel {
		return nil
	}
	s.speaking, s.payload = !frame.End, frame.Append(s.payload[:0])
	return s.pipe.SendMessage(context.Background(), sdk.Message{Data: s.payload, Delivery: pipe.Unreliable, Level: max(level, 1)})
}

// Advise says how to set an encoder for the link as it is: its bits a second, and the percentage of loss that it should
// add repair for. Ask about once a second. Some repair is always worth it, since the listeners' losses cannot be seen.
func Advise(stats sdk.Stats) (bitrate, lossPercent int) {
	if stats.QueueDelay > 40*time.Millisecond {
		return 16_000, 5
	}
	return 32_000, min(5+int(200*stats.RecentLoss), 30)
}
