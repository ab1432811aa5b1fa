package simnet_test

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe/transport"
)

var _ transport.Network = (*simnet.Host)(nil)

const ms = time.Millisecond

type world struct {
	*simnet.Network
	client, server *simnet.Host
}

func simulate(t *testing.T, test func(*testing.T, world)) {
	synctest.Test(t, func(t *testing.T) {
		n := simnet.New(1)
		defer n.Close()
		test(t, world{n, n.Host("10.0.0.1"), n.Host("10.0.0.2")})
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var serverUDP = &net.UDPAddr{IP: net.IPv4(10, 0, 0, 2), Port: 9}

// sendNumbered sends 97-byte payloads, which are 1,000 bits on the wire, and returns the numbers that arrive.
func sendNumbered(w world, count int, gap time.Duration) (got []uint32) {
	in, out := must(w.server.ListenPacket(":9")), must(w.client.ListenPacket(":0"))
	go func() {
		payload := make([]byte, 97)
		for i := range count {
			binary.BigEndian.PutUint32(payload, uint32(i))
			must(out.WriteTo(payload, serverUDP))
			time.Sleep(gap)
		}
		time.Sleep(time.Second)
		_ = in.Close()
	}()
	for buf := make([]byte, 100); ; {
		if _, _, err := in.ReadFrom(buf); err != nil {
			return got
		}
		got = append(got, binary.BigEndian.Uint32(buf))
	}
}

// receive returns the source of the next datagram, or "" after a second.
func receive(conn net.PacketConn) string {
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	_, from, err := conn.ReadFrom(make([]byte, 1))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return ""
	}
	return from.String()
}

func TestLinksShapeUDP(t *testing.T) {
	for name, c := range map[string]struct {
		link        simnet.Link
		gap         time.Duration
		least, most int
		reordered   bool
	}{
		"perfect":      {least: 2000, most: 2000},
		"loss":         {link: simnet.Link{Loss: 0.1}, least: 1750, most: 1850},
		"duplicates":   {link: simnet.Link{Duplicate: 0.1}, least: 2150, most: 2250},
		"jitter":       {link: simnet.Link{Jitter: 5 * ms}, gap: ms, least: 2000, most: 2000, reordered: true},
		"burst":        {link: simnet.Link{BitsPerSecond: 1e6}, least: 101, most: 101},
		"short buffer": {link: simnet.Link{BitsPerSecond: 1e6, Buffer: 10 * ms}, least: 11, most: 11},
		"overload":     {link: simnet.Link{BitsPerSecond: 5e5}, gap: ms, least: 1040, most: 1060},
		"payload fits": {link: simnet.Link{MaxPayload: 97}, least: 2000, most: 2000},
		"payload over": {link: simnet.Link{MaxPayload: 96}},
		"no UDP":       {link: simnet.Link{DropUDP: true}},
		"down":         {link: simnet.Link{Down: true}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w world) {
				w.server.SetLink(simnet.Link{}, c.link)
				got := sendNumbered(w, 2000, c.gap)
				if len(got) < c.least || len(got) > c.most || slices.IsSorted(got) == c.reordered {
					t.Errorf("%d arrived, in order: %v", len(got), slices.IsSorted(got))
				}
				if sent, in := w.client.Stats(), w.server.Stats(); sent.BytesSent != 2000*97 || in.PacketsReceived != len(got) {
					t.Errorf("stats: sender %+v, receiver %+v", sent, in)
				}
			})
		})
	}
}

func TestSameSeedGivesSameLuck(t *testing.T) {
	var runs [2][]uint32
	for i := range runs {
		simulate(t, func(_ *testing.T, w world) {
			w.client.SetLink(simnet.Link{Loss: 0.05, Jitter: 5 * ms}, simnet.Link{})
			runs[i] = sendNumbered(w, 50_000, ms)
		})
	}
	if len(runs[0]) == 0 || !slices.Equal(runs[0], runs[1]) {
		t.Errorf("the runs differ: %d and %d arrived", len(runs[0]), len(runs[1]))
	}
}

func TestRebindMovesTheOutsidePort(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		server, client := must(w.server.ListenPacket(":9")), must(w.client.ListenPacket(":0"))
		must(client.WriteTo(nil, serverUDP))
		before := receive(server)
		w.client.Rebind()
		must(client.WriteTo(nil, serverUDP))
		after := receive(server)
		for to, want := range map[string]string{before: "", after: "10.0.0.2:9"} {
			must(server.WriteTo(nil, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(to))))
			if got := receive(client); got != want || before == after {
				t.Errorf("moved from %s to %s; a reply to %s came from %q, want %q", before, after, to, got, want)
			}
		}
	})
}

func TestLoopbackIsPrivateAndIgnoresLinks(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		private := must(w.server.ListenPacket("127.0.0.1:9"))
		must(must(w.client.ListenPacket(":0")).WriteTo(nil, serverUDP))
		if from := receive(private); from != "" {
			t.Errorf("%s reached another host's loopback", from)
		}
		w.server.SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		must(must(w.server.ListenPacket(":8")).WriteTo(nil, private.LocalAddr()))
		if from := receive(private); from != "127.0.0.1:8" {
			t.Errorf("local datagram came from %q", from)
		}
		for address, want := range map[string]error{":9": syscall.EADDRINUSE, "10.0.0.1:7": syscall.EADDRNOTAVAIL} {
			if _, err := w.server.ListenPacket(address); !errors.Is(err, want) {
				t.Errorf("bind %s: got %v, want %v", address, err, want)
			}
		}
	})
}

func TestFilterDropsWhatItRefuses(t *testing.T) {
	simulate(t, func(t *testing.T, w world) {
		w.Filter(func(_, to netip.AddrPort, payload []byte) bool { return to.Port() == 9 && payload[3]%2 == 1 })
		if got := sendNumbered(w, 5, 0); !slices.Equal(got, []uint32{1, 3}) {
			t.Errorf("got %v", got)
		}
	})
}
