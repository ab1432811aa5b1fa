// The race detector makes pools discard at random, so allocations are counted without it.

//go:build !race

package sealedport

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/driver"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/engine/sealed"
	"github.com/culvert/culvert/internal/net/udp"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

const listeners = 9

// port is one shard that is stepped by hand, and its socket.
type port struct {
	udp.Socket
	*portShard
	now     time.Time
	clients []*client
	heard   int
}

type client struct {
	sealer  *sealed.Sealer
	opener  *sealed.Opener
	address netip.AddrPort
	reply   []byte
}

// transportConn is a transport that carries nothing.
type transportConn struct{ transport.Conn }

func (p *port) WriteBatch(packets []udp.Packet) int {
	for _, packet := range packets {
		c := p.clients[packet.Remote.Port()]
		frames, _, _ := c.opener.Open(packet.Data)
		for f, rest, err := frame.Next(frames); err == nil; f, rest, err = frame.Next(rest) {
			switch f.Type {
			case frame.TypeData:
				p.heard++
			case frame.TypeChallenge:
				c.reply = frame.Challenge(f.Body).Append(c.reply)
			case frame.TypePing:
				ping, _ := frame.ParsePing(f.Body)
				c.reply = frame.Pong{ID: ping.ID, Received: 1 << 40}.Append(c.reply)
			}
		}
	}
	return 0
}

// forwarder returns a function that passes one frame of voice from a socket's read to its write.
func forwarder(t testing.TB) func() {
	p := &port{now: time.Now()}
	p.portShard = newShard(p, false)
	h := hub.New(hub.Config{Verify: func(now time.Time, token string) (grant.Pass, error) {
		return grant.Pass{TokenID: token, ValidUntil: now.Add(time.Minute), Grant: grant.Grant{
			Player: token, Pipe: "voice", Permissions: pipe.Permissions{Send: true, Receive: true},
		}}, nil
	}})
	for n := range listeners + 1 {
		session := driver.Accept(transportConn{}, h, driver.Scheduling{Group: driver.NewGroup()})
		session.ReceiveStream(p.now, frame.Join{Channel: 1, Window: frame.MinWindow, Token: fmt.Sprint(n)}.Append(
			frame.Hello{MinVersion: 1, MaxVersion: 1}.Append(nil)))
		keys := frame.PathKeys{Path: frame.PathID{byte(n)}}
		p.open(session.Conn, keys)
		p.clients = append(p.clients, &client{
			sealer: sealed.NewSealer(keys, sealed.ToRelay), opener: sealed.NewOpener(keys, sealed.ToClient),
			address: netip.AddrPortFrom(netip.IPv6Loopback(), uint16(n)), reply: frame.Ping{ID: 1, Padded: true}.Append(nil),
		})
	}
	packet, voice := make([]udp.Packet, 1), frame.Data{Channel: 1, Delivery: pipe.Unreliable, Payload: make([]byte, 100)}
	buf := make([]byte, sealed.MaxSize)
	turn := func() {
		p.now = p.now.Add(20 * time.Millisecond)
		for _, c := range p.clients {
			if len(c.reply) > 0 {
				packet[0], c.reply = udp.Packet{Data: c.sealer.Seal(buf, c.reply), Remote: c.address}, c.reply[:0]
				p.loop.Turn(p.now, packet)
			}
		}
	}
	p.loop.Turn(p.now, nil)
	turn()
	turn()
	return func() {
		p.clients[0].reply, p.heard = voice.Append(p.clients[0].reply), 0
		if turn(); p.heard != listeners {
			t.Fatalf("%d listeners heard the frame", p.heard)
		}
	}
}

func TestForwardingDoesNotAllocate(t *testing.T) {
	if allocations := testing.AllocsPerRun(2000, forwarder(t)); allocations > 0 {
		t.Errorf("%v allocations for each frame", allocations)
	}
}

// BenchmarkForward includes the clients' share of the cryptography, which is half of it.
func BenchmarkForward(b *testing.B) {
	forward := forwarder(b)
	b.ReportAllocs()
	for b.Loop() {
		forward()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*listeners), "ns/delivery")
}
