package simnet_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/simnet"
)

func connect(w world) (client, server net.Conn) {
	listener := must(w.server.Listen(":80"))
	defer func() { _ = listener.Close() }()
	client = must(w.client.Dial(context.Background(), "10.0.0.2:80"))
	return client, must(listener.Accept())
}

// transfer moves random bytes, closes the sender, and returns how long that took.
func transfer(t *testing.T, from, to net.Conn, size int) time.Duration {
	t.Helper()
	start, data := time.Now(), make([]byte, size)
	must(rand.Read(data))
	go func() {
		must(from.Write(data))
		_ = from.Close()
	}()
	if got, err := io.ReadAll(to); err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d of %d bytes, or other bytes: %v", len(got), size, err)
	}
	return time.Since(start)
}

func TestLinksShapeTCP(t *testing.T) {
	for name, c := range map[string]struct {
		link        simnet.Link
		least, most time.Duration
	}{
		"perfect":    {},
		"no UDP":     {link: simnet.Link{DropUDP: true, MaxPayload: 100}},
		"delay":      {simnet.Link{Delay: 10 * ms}, 150 * ms, 300 * ms},
		"loss":       {simnet.Link{Delay: 10 * ms, Jitter: 5 * ms, Loss: 0.05, Duplicate: 0.1}, time.Second, 8 * time.Second},
		"bottleneck": {simnet.Link{Delay: 10 * ms, BitsPerSecond: 1e6}, 8 * time.Second, 9 * time.Second},
		"trickle":    {simnet.Link{Delay: 10 * ms, BitsPerSecond: 2e5}, 40 * time.Second, 46 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w world) {
				w.client.SetLink(c.link, c.link)
				client, server := connect(w)
				if took := transfer(t, client, server, 1e6); took < c.least || took > c.most {
					t.Errorf("1 MB took %v on the fake clock, want %v to %v", took, c.least, c.most)
				}
			})
		})
	}
}

func TestTCPFillsTheQueueThatUDPWaitsIn(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		w.client.SetLink(simnet.Link{BitsPerSecond: 1e7}, simnet.Link{})
		client, server := connect(w)
		go func() { _, _ = client.Write(make([]byte, 4e6)) }()
		go func() { _, _ = io.Copy(io.Discard, server) }()
		time.Sleep(2 * time.Second)
		in, start := must(w.server.ListenPacket(":9")), time.Now()
		must(must(w.client.ListenPacket(":0")).WriteTo(nil, serverUDP))
		if from := receive(in); from == "" || time.Since(start) < 40*ms {
			t.Errorf("datagram from %q after %v", from, time.Since(start))
		}
	})
}

func TestWriterBlocksUntilThePeerReads(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		client, server := connect(w)
		_ = client.SetWriteDeadline(time.Now().Add(time.Minute))
		n, err := client.Write(make([]byte, 1e6))
		if !errors.Is(err, os.ErrDeadlineExceeded) || n < 64<<10 || n > 256<<10 {
			t.Fatalf("wrote %d: %v", n, err)
		}
		_ = client.SetWriteDeadline(time.Time{})
		must(io.ReadFull(server, make([]byte, n)))
		transfer(t, client, server, 1e6)
	})
}

func TestTCPOutlastsAnOutage(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		good, down := simnet.Link{Delay: 10 * ms}, simnet.Link{Down: true}
		w.client.SetLink(good, good)
		client, server := connect(w)
		time.AfterFunc(55*ms, func() { w.client.SetLink(down, down) })
		time.AfterFunc(time.Minute, func() { w.client.SetLink(good, good) })
		if took := transfer(t, client, server, 1e6); took < time.Minute || took > 62*time.Second {
			t.Errorf("took %v", took)
		}
	})
}

func TestDialFailures(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		w.client.SetLink(simnet.Link{Delay: 10 * ms}, simnet.Link{Delay: 5 * ms})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		if _, err := w.client.Dial(ctx, "10.0.0.2:80"); !errors.Is(err, syscall.ECONNREFUSED) || time.Since(start) != 15*ms {
			t.Errorf("closed port: %v after %v", err, time.Since(start))
		}
		if _, err := w.client.Dial(ctx, "10.0.0.3:80"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("absent host: %v", err)
		}
		if open := w.client.Stats().TCPConnections; open != 0 {
			t.Errorf("%d connections left open", open)
		}
	})
}

func TestCutResetsBothEnds(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		client, server := connect(w)
		w.client.CutTCP()
		for _, conn := range []net.Conn{client, server} {
			if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("%v: %v", conn.LocalAddr(), err)
			}
		}
	})
}

func TestCrashClosesEverythingAndFreesThePorts(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		client, _ := connect(w)
		udp, listener := must(w.server.ListenPacket(":9")), must(w.server.Listen(":80"))
		if s := w.server.Stats(); s.UDPSockets != 1 || s.TCPConnections != 1 {
			t.Errorf("before: %+v", s)
		}
		w.server.Crash()
		if s := w.server.Stats(); s.UDPSockets != 0 || s.TCPConnections != 0 {
			t.Errorf("after: %+v", s)
		}
		if _, err := client.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the peer read: %v", err)
		}
		if _, err := udp.WriteTo(nil, serverUDP); !errors.Is(err, net.ErrClosed) {
			t.Errorf("the dead socket wrote: %v", err)
		}
		if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("the dead listener accepted: %v", err)
		}
		must(w.server.ListenPacket(":9"))
		_ = udp.Close()
		if w.server.Stats().UDPSockets != 1 {
			t.Error("closing the dead socket unbound its successor")
		}
		client, server := connect(w)
		transfer(t, client, server, 10)
	})
}
