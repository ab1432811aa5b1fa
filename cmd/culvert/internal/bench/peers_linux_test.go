package bench

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe"
)

// BenchmarkPeers compares what 100 players' voice costs Culvert, NATS and a bare forwarder. They take short turns,
// because a virtual machine's speed changes within seconds. Servers run on core 0, so pin this to another. It needs
// nats-server on the PATH.
func BenchmarkPeers(b *testing.B) {
	const rounds = 30
	check(b, e2e.Build(b.TempDir()))
	certificate := newCertificate(b)
	load := Pipes{Pipes: 10, Members: 10, Speakers: 3, Rate: voiceRate, Size: voiceSize, Delivery: pipe.Unreliable}
	contenders := map[string]*contender{
		"culvert": startCulvert(b, certificate, load), "nats": startNATS(b, certificate, load), "bare": startBare(b, certificate, load),
	}
	for range rounds {
		for _, name := range slices.Sorted(maps.Keys(contenders)) {
			contenders[name].takeTurn(b, load)
		}
	}
	metrics := map[string]float64{}
	for name, c := range contenders {
		if c.last.Wrong > 0 || c.last.DeliveredShare < 0.999 {
			b.Errorf("%s: %+v", name, c.last)
		}
		metrics[name+"-µs/frame"], metrics[name+"-p50-ms"] = c.cpuMicros(), c.last.P50Ms
		metrics[name+"/nats"] = c.cpuMicros() / contenders["nats"].cpuMicros()
	}
	delete(metrics, "nats/nats")
	report(b, metrics)
}

// contender is a server with its players connected.
type contender struct {
	*Run
	speakers   []Speaker
	listening  sync.WaitGroup
	cpuSeconds float64
	last       Report // its counts and delays cover every turn
}

func newContender(b *testing.B, server *e2e.Process) *contender {
	r, err := NewRun(Options{WarmUp: 100 * time.Millisecond, Duration: 500 * time.Millisecond, PID: server.ID()}, "message")
	check(b, err)
	c := &contender{Run: r}
	b.Cleanup(c.listening.Wait)
	return c
}

func (c *contender) takeTurn(b *testing.B, load Pipes) {
	var err error
	c.last, err = c.Play(b.Context(), c.speakers, load.Rate, load.Size)
	check(b, err)
	c.cpuSeconds += c.last.Server.Cores * c.last.Seconds
}

func (c *contender) cpuMicros() float64 { return c.cpuSeconds * 1e6 / float64(c.last.Delivered) }

func startCulvert(b *testing.B, certificate certificate, load Pipes) *contender {
	c := newContender(b, startRelayFor(b, certificate, &load))
	p, err := load.gather(b.Context(), c.Run, load.Pipes, load.Members, false)
	b.Cleanup(p.close)
	check(b, err)
	c.speakers = load.speakers(b.Context(), c.Run, p, &c.listening)
	return c
}
