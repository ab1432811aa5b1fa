// The race detector makes pools discard at random, so allocations are counted without it.

//go:build !race

package hub

import (
	"fmt"
	"testing"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// forwarder returns a function that passes one message to every listener's writer.
func forwarder(t testing.TB, delivery pipe.Delivery, listeners int) func() {
	r := newRig(t)
	wires := []*wire{r.connect("speaker").join("voice")}
	for n := range listeners {
		wires = append(wires, r.connect(fmt.Sprint(n)).join("voice"))
	}
	data, credit := split(&frame.Data{Channel: 1, Delivery: delivery, Payload: make([]byte, 100)}),
		split(frame.Credit{Channel: 1, Bytes: 1 << 28})
	sent := 0
	return func() {
		if err := wires[0].conn.Handle(r.now, data); err != nil {
			t.Fatal(err)
		}
		sent++
		for _, w := range wires {
			w.conn.Outbox().Take(r.now, unlimited, &w.batch)
			if sent%(1<<20) == 0 {
				_ = w.conn.Handle(r.now, credit) // a failure shows in the check below
			}
		}
		if wires[listeners].batch.Taken == (outbox.Budget{}) {
			t.Fatal("nothing was forwarded")
		}
	}
}

func TestForwardingDoesNotAllocate(t *testing.T) {
	for _, delivery := range []pipe.Delivery{pipe.Reliable, pipe.Unreliable} {
		if allocations := testing.AllocsPerRun(5000, forwarder(t, delivery, 9)); allocations > 0 {
			t.Errorf("%v: %v allocations for each message", delivery, allocations)
		}
	}
}

func BenchmarkForward(b *testing.B) {
	for _, delivery := range []pipe.Delivery{pipe.Reliable, pipe.Unreliable} {
		for _, listeners := range []int{9, 99} {
			b.Run(fmt.Sprint(delivery, "/listeners=", listeners), func(b *testing.B) {
				forward := forwarder(b, delivery, listeners)
				b.ReportAllocs()
				for b.Loop() {
					forward()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*listeners), "ns/delivery")
			})
		}
	}
}
