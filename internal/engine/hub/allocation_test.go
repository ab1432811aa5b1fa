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
	r := newResumingRig(t)
	wires := []*wire{r.connect("speaker").join("voice")}
	for n := range listeners {
		wires = append(wires, r.connect(fmt.Sprint(n)).join("voice"))
	}
	data, credit := frame.Data{Channel: 1, Delivery: delivery, Payload: make([]byte, 100)}, split(frame.Credit{Channel: 1, Bytes: 1 << 28})
	var sent uint64
	var buf []byte
	handle := func(w *wire) {
		f, _, _ := frame.Next(buf)
		if err := w.conn.Handle(r.now, f); err != nil {
			t.Fatal(err)
		}
	}
	return func() {
		sent++
		data.Seq = sent * frame.NumberStep
		buf = data.Append(buf[:0])
		handle(wires[0])
		for _, w := range wires {
			w.conn.Outbox().Take(r.now, unlimited, &w.batch)
			if delivery == pipe.Reliable && sent%16 == 0 && w != wires[0] {
				buf = frame.Ack{Channel: 1, Received: sent}.Append(buf[:0])
				handle(w)
			}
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
