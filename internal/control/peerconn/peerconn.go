// Package peerconn makes a QUIC connection between two players, on a path punched through their NATs. Each trusts only
// the certificate in the note that the other sent by way of the relay.
package peerconn

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/net/punch"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

const dialTimeout = 3 * time.Second

// This does not compile unless a note has room for every candidate.
const _ = uint(frame.MaxCandidates - punch.MaxCandidates)

// Socket is one try at a direct connection.
type Socket struct {
	// Note has what the other player needs. Its kind and attempt are the caller's to set.
	Note frame.Note

	udp      *punch.Socket
	identity trust.Peer
	listener transport.Listener // the follower's
}

// Open is [punch.Open] with a new certificate.
func Open(ctx context.Context, network transport.Network, relay netip.AddrPort) (*Socket, error) {
	identity, err := trust.NewPeer()
	if err != nil {
		return nil, err
	}
	udp, err := punch.Open(ctx, network, relay)
	if err != nil {
		return nil, err
	}
	note := frame.Note{Key: udp.Key, Certificate: identity.Hash, Candidates: udp.Candidates}
	return &Socket{Note: note, udp: udp, identity: identity}, nil
}

// Connect returns a connection on which both ends have shown the certificates of their notes. The context bounds
// this call alone.
func (s *Socket) Connect(ctx context.Context, other frame.Note, leads bool) (transport.Conn, error) {
	punched, err := s.udp.Punch(ctx, other.Key, other.Candidates, leads)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	quic, config := transport.QUIC{Network: punchedNetwork{punched: punched}}, s.identity.Config(other.Certificate)
	if leads {
		return quic.Dial(ctx, "quic://"+punched.Remote.String(), config)
	}
	if s.listener, err = quic.Listen("", config); err != nil {
		return nil, err
	}
	defer s.udp.CloseWith(ctx)()
	conn, err := s.listener.Accept()
	if err != nil {
		return nil, pipe.ErrUnreachable.Errorf("the other player answered, and then did not finish its handshake")
	}
	return conn, nil
}

// Close also ends the connection that Connect returned, without telling its peer.
func (s *Socket) Close() {
	if s.listener != nil {
		_ = s.listener.Close() // nothing is left to do about an error
	}
	s.udp.Close()
}

// punchedNetwork hands the punched socket to the QUIC transport, which opens nothing else.
type punchedNetwork struct {
	transport.Network
	punched *punch.Conn
}

func (n punchedNetwork) ListenPacket(string) (net.PacketConn, error) { return n.punched, nil }
