// Package punch opens a UDP path between two players, through their NATs, for QUIC to use.
//
// Each opens a [Socket] and sends the other its key and candidates, by way of the relay. Both then knock at all of the other's
// candidates. The leader dials the first address that answers, and the follower accepts from any that has. No other
// packet reaches QUIC, so strangers get no reply and leave nothing behind.
package punch

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/net/network"
	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/pipe"
)

// MaxCandidates is the most addresses that a socket lists.
const MaxCandidates = 8

const (
	addressTries    = 4
	addressInterval = 250 * time.Millisecond
	punchTimeout    = 3 * time.Second
	maxPacketSize   = 1500
	// socketBuffer holds a burst of a file. quic-go would set it, but cannot see the socket through its filter.
	socketBuffer = 2 << 20
)

// Socket is one try at a direct connection. A new one for each try gets a new mapping from the NAT.
type Socket struct {
	// Key is what the other player's knocks must show, and Candidates are where to send them.
	Key        probe.Tag
	Candidates []netip.AddrPort

	network    network.Network
	packets    net.PacketConn
	onLoopback bool
	buffer     [maxPacketSize]byte
}

// Open binds a socket, and asks the relay's QUIC port for its public address. Without an answer, or with a relay
// port of 0, it has only its local ones.
func Open(ctx context.Context, network network.Network, relay netip.AddrPort) (*Socket, error) {
	packets, err := network.ListenPacket(netaddr.LocalAddressFor(relay.Addr()))
	if err != nil {
		return nil, err
	}
	if udp, ok := packets.(*net.UDPConn); ok {
		_, _ = udp.SetReadBuffer(socketBuffer), udp.SetWriteBuffer(socketBuffer) // smaller ones work too
	}
	s := &Socket{network: network, packets: packets, onLoopback: relay.Addr().IsLoopback()}
	defer s.CloseWith(ctx)()
	s.Key, s.Candidates = randomTag(), s.candidates(s.askAddress(relay))
	return s, nil
}

// CloseWith closes the socket if ctx ends, which is what interrupts a read, until the result is called.
func (s *Socket) CloseWith(ctx context.Context) (stop func()) {
	var closing sync.WaitGroup
	closing.Add(1)
	unhook := context.AfterFunc(ctx, func() {
		defer closing.Done()
		_ = s.packets.Close()
	})
	return func() {
		if !unhook() {
			closing.Wait()
		}
	}
}

// Close also closes the Conn that Punch returned.
func (s *Socket) Close() { _ = s.packets.Close() }

// send ignores errors, since one candidate that has no route says nothing of the others.
func (s *Socket) send(packet []byte, to netip.AddrPort) {
	_, _ = s.packets.WriteTo(packet, net.UDPAddrFromAddrPort(to))
}

// read borrows the packet until the next call.
func (s *Socket) read(deadline time.Time) (packet []byte, from netip.AddrPort, err error) {
	if err := s.packets.SetReadDeadline(deadline); err != nil {
		return nil, from, err
	}
	n, sender, err := s.packets.ReadFrom(s.buffer[:])
	return s.buffer[:n], addrPort(sender), err
}

func (s *Socket) askAddress(relay netip.AddrPort) netip.AddrPort {
	tag := randomTag()
	for try := 0; try < addressTries && relay.Port() != 0; try++ {
		s.send(tag.AddressRequest(), relay)
		for deadline := time.Now().Add(addressInterval); ; {
			packet, _, err := s.read(deadline)
			if err != nil {
				break
			}
			if echo, public, ok := probe.ParseAddressReply(packet); ok && echo == tag {
				return public
			}
		}
	}
	return netip.AddrPort{}
}

// Punch returns once a path is open. The context bounds this call alone.
func (s *Socket) Punch(ctx context.Context, otherKey probe.Tag, candidates []netip.AddrPort, leads bool) (*Conn, error) {
	defer s.CloseWith(ctx)()
	c := &checker{ownKey: s.Key, otherKey: otherKey, onLoopback: s.onLoopback, send: s.send}
	for _, candidate := range candidates {
		c.add(candidate)
	}
	for limit := time.Now().Add(punchTimeout); time.Now().Before(limit); {
		packet, from, err := s.read(c.tick(time.Now(), limit))
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
		case err != nil:
			return nil, err
		case !c.handle(time.Now(), packet, from):
		case leads:
			return &Conn{PacketConn: s.packets, Remote: from, checker: c}, s.packets.SetReadDeadline(time.Time{})
		case isQUIC(packet): // the leader has chosen this address
			first := slices.Clone(packet)
			return &Conn{PacketConn: s.packets, Remote: from, checker: c, first: first}, s.packets.SetReadDeadline(time.Time{})
		}
	}
	return nil, pipe.ErrUnreachable.Errorf("the other player answered at none of its %d addresses: "+
		"a NAT or firewall of one of the two is too strict", len(c.targets))
}
