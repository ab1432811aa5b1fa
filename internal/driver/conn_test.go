package driver

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/internal/engine/link"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

// flood is a peer that sends 1,000 B every 10 µs, in its stream and in datagrams, and never hangs up.
type flood struct {
	closed chan struct{}
	close  sync.Once
	taken  atomic.Int64
}

func (f *flood) Read(p []byte) (int, error) {
	if time.Sleep(10 * time.Microsecond); wait.IsClosed(f.closed) {
		return 0, net.ErrClosed
	}
	n := min(len(p), 1000)
	f.taken.Add(int64(n))
	return n, nil
}

func (f *flood) Close() error {
	f.close.Do(func() { close(f.closed) })
	return nil
}

func (*flood) Write(p []byte) (int, error) { return len(p), nil }
func (*flood) Info() transport.Info        { return transport.Info{} }

type datagramFlood struct{ *flood }

func (f datagramFlood) ReceiveDatagram() ([]byte, error) {
	datagram := make([]byte, 1000)
	_, err := f.Read(datagram)
	return datagram, err
}

func (datagramFlood) SendDatagram([]byte) error { return nil }

func TestAClosingLinkSoonStopsTakingAFlood(t *testing.T) {
	for _, withDatagrams := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			peer, began := &flood{closed: make(chan struct{})}, time.Now()
			var conn transport.Conn = peer
			if withDatagrams {
				conn = datagramFlood{peer}
			}
			Refuse(t.Context(), conn, pipe.ErrRateLimited.Errorf("too much"))
			if lingered := time.Since(began) >= link.Linger; peer.taken.Load() > 3*link.MaxDiscard || lingered == withDatagrams {
				t.Errorf("datagrams %v: %d bytes were taken in %v", withDatagrams, peer.taken.Load(), time.Since(began))
			}
		})
	}
}
