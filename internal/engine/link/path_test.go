package link

import (
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
)

type noWriter struct{}

func (noWriter) Wake() {}

// FuzzPath gives both ends what an authentic peer could seal.
func FuzzPath(f *testing.F) {
	f.Add(frame.Ping{ID: 1, Padded: true}.Append(frame.Challenge{1}.Append(nil)), frame.Pong{ID: 1, Received: 1 << 50}.Append(nil))
	f.Add(frame.Wake{}.Append(nil), []byte{0x20, 6, 1, 1, 7, 0, 'h', 'i'})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		w := newWire()
		for side, e := range map[outbox.Side]*end{outbox.Client: w.a, outbox.Relay: w.b} {
			path := e.OpenPath(w.now, side, noWriter{})
			var batch Batch
			for i, frames := range [][]byte{nil, first, second, first} {
				now := w.now.Add(time.Duration(i) * 200 * time.Millisecond)
				if path.Receive(now, frames) != (frame.Challenge{}) {
					path.Confirm(now)
				}
				if more := path.Transmit(now, &batch); more || len(batch.Datagrams) > 100 {
					t.Fatalf("a path with no data sent %d bytes, and has more: %v", len(batch.Datagrams), more)
				}
			}
			for _, delivered := range e.received {
				if delivered != frame.TypeData && delivered != frame.TypeHello {
					t.Fatalf("frame %#02x reached the endpoint", delivered)
				}
			}
		}
	})
}
