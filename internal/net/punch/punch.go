// Package punch makes a QUIC connection between two players, through their NATs.
//
// Each opens a [Socket] and sends the other its note, by way of the relay. Both then knock at all of the other's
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

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

const (
	addressTries    = 4
	addressInterval = 250 * time.Millisecond
	knockTimeout    = 3 * time.Second
	dialTimeout     = 3 * time.Second
	maxPacketSize   = 1500
	// socketBuffer holds a burst of a file. quic-go would set it, but cannot see the socket through its filter.
	socketBuffer = 2 << 20
)

// Socket is one try at a direct connection. A new one for each try gets a new mapping from the NAT.
type Socket struct {
	// Note has what the other player needs. Its kind and attempt are the caller's to set.
	Note frame.Note

	network    transport.Network
	packets    net.PacketConn
	onLoopback bool
	identity   trust.Peer
	listener   transport.Listener // the follower's
	buffer     [maxPacketSize]byte
}

// Open binds a socket, and asks the relay's QUIC port for its public address. Without an answer, or with a relay
// port of 0, it has only its local ones.
func Open(ctx context.Context, network transport.Network, relay netip.AddrPort) (*Socket, error) {
	identity, err := trust.NewPeer()
	if err != nil {
		return nil, err
	}
	packets, err := network.ListenPacket(netaddr.LocalAddressFor(relay.Addr()))
	if err != nil {
		return nil, err
	}
	if udp, ok := packets.(*net.UDPConn); ok {
		_, _ = udp.SetReadBuffer(socketBuffer), udp.SetWriteBuffer(socketBuffer) // smaller ones work too
	}
	s := &Socket{network: network, packets: packets, onLoopback: relay.Addr().IsLoopback(), identity: identity}
	defer s.closeWith(ctx)()
	s.Note = frame.Note{Key: randomTag(), Certificate: identity.Hash, Candidates: s.candidates(s.askAddress(relay))}
	return s, nil
}

// closeWith closes the socket if ctx ends, which is what interrupts a read, until the result is called.
func (s *Socket) closeWith(ctx context.Context) (stop func()) {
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

// Close also ends the connection that Connect returned, without telling its peer.
func (s *Socket) Close() {
	if s.listener != nil {
		_ = s.listener.Close() // nothing is left to do about an error
	}
	_ = s.packets.Close()
}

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

// Connect returns a connection on which both ends have shown the certificates of their notes. The context bounds
// this call alone.
func (s *Socket) Connect(ctx context.Context, other frame.Note, leads bool) (transport.Conn, error) {
	hole, err := s.knock(ctx, other, leads)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	quic, config := transport.QUIC{Network: holeNetwork{s.network, hole}}, s.identity.Config(other.Certificate)
	if leads {
		return quic.Dial(ctx, "quic://"+hole.remote.String(), config)
	}
	if s.listener, err = quic.Listen("", config); err != nil {
		return nil, err
	}
	defer s.closeWith(ctx)()
	conn, err := s.listener.Accept()
	if err != nil {
		return nil, pipe.ErrUnreachable.Errorf("the other player answered, and then did not finish its handshake")
	}
	return conn, nil
}

func (s *Socket) knock(ctx context.Context, other frame.Note, leads bool) (*hole, error) {
	defer s.closeWith(ctx)()
	k := &knocker{ownKey: s.Note.Key, otherKey: other.Key, onLoopback: s.onLoopback, send: s.send}
	for _, candidate := range other.Candidates {
		k.add(candidate)
	}
	for limit := time.Now().Add(knockTimeout); time.Now().Before(limit); {
		packet, from, err := s.read(k.tick(time.Now(), limit))
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
		case err != nil:
			return nil, err
		case !k.handle(time.Now(), packet, from):
		case leads:
			return &hole{PacketConn: s.packets, remote: from, knocker: k}, s.packets.SetReadDeadline(time.Time{})
		case isQUIC(packet): // the leader has chosen this address
			first := slices.Clone(packet)
			return &hole{PacketConn: s.packets, remote: from, knocker: k, first: first}, s.packets.SetReadDeadline(time.Time{})
		}
	}
	return nil, pipe.ErrUnreachable.Errorf("the other player answered at none of its %d addresses: "+
		"a NAT or firewall of one of the two is too strict", len(k.targets))
}
