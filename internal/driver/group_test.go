package driver

import (
	"net"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/link"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// silent is a peer that says nothing. It takes what is written to it, unless it is stalled.
type silent struct {
	flood
	stalled bool
}

func (s *silent) Read([]byte) (int, error) {
	<-s.closed
	return 0, net.ErrClosed
}

func (s *silent) Write(p []byte) (int, error) {
	if s.stalled {
		return s.Read(nil)
	}
	s.taken.Add(int64(len(p)))
	return len(p), nil
}

type idleEndpoint struct{}

func (idleEndpoint) Handle(time.Time, frame.Frame) error   { return nil }
func (idleEndpoint) Tick(now time.Time) (time.Time, error) { return now.Add(time.Hour), nil }

func TestAGroupSharesWritersAndAStalledOneHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const connections, stalled = 200, 5
		group, before := NewGroup(), runtime.NumGoroutine()
		defer group.Close()
		var running sync.WaitGroup
		peers := make([]*silent, connections)
		for i := range peers {
			peers[i] = &silent{flood: flood{closed: make(chan struct{})}, stalled: i < stalled}
			box := outbox.New(outbox.Relay)
			outbox.Control(box, frame.Welcome{Version: 1})
			c := New(peers[i], link.Config{Endpoint: idleEndpoint{}, Outbox: box, Heartbeat: time.Second}, Scheduling{Group: group})
			running.Go(func() {
				if cause := c.Run(t.Context(), nil); cause.Reason != pipe.ErrTimeout {
					t.Errorf("connection %d ended with %v", i, cause)
				}
			})
		}
		time.Sleep(time.Second)
		for i, peer := range peers[stalled:] {
			if peer.taken.Load() == 0 {
				t.Errorf("connection %d waits behind a stalled one", stalled+i)
			}
		}
		// A goroutine that has just ended may still be counted, so this allows a few.
		if extra := runtime.NumGoroutine() - before - connections - stalled; extra > maxIdleWriters+runtime.GOMAXPROCS(0) {
			t.Errorf("%d goroutines beside the readers and the stalled writers", extra)
		}
		running.Wait()
	})
}
