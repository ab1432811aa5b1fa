package punch

import (
	"net"
	"net/netip"
	"time"

	"github.com/culvert/culvert/pipe/transport"
)

// hole is the socket as QUIC sees it, which reaches one address and hears no other.
type hole struct {
	net.PacketConn
	remote  netip.AddrPort
	knocker *knocker
	first   []byte // a packet that was read before QUIC began
}

func isQUIC(packet []byte) bool { return len(packet) > 0 && packet[0] >= 0x40 }

func (h *hole) ReadFrom(p []byte) (int, net.Addr, error) {
	if first := h.first; first != nil {
		h.first = nil
		return copy(p, first), net.UDPAddrFromAddrPort(h.remote), nil
	}
	for {
		n, from, err := h.PacketConn.ReadFrom(p)
		switch {
		case err != nil:
			return 0, nil, err
		case addrPort(from) != h.remote:
		case isQUIC(p[:n]):
			return n, from, nil
		default:
			h.knocker.handle(time.Now(), p[:n], h.remote) // the follower may still lack its answer
		}
	}
}

// holeNetwork hands the hole to the QUIC transport.
type holeNetwork struct {
	transport.Network
	hole *hole
}

func (n holeNetwork) ListenPacket(string) (net.PacketConn, error) { return n.hole, nil }
