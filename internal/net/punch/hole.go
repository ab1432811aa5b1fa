package punch

import (
	"net"
	"net/netip"
	"time"
)

// Hole is the socket as QUIC sees it, which reaches one address and hears no other.
type Hole struct {
	net.PacketConn
	Remote  netip.AddrPort
	knocker *knocker
	first   []byte // a packet that was read before QUIC began
}

func isQUIC(packet []byte) bool { return len(packet) > 0 && packet[0] >= 0x40 }

// ReadFrom returns only the other player's QUIC packets.
func (h *Hole) ReadFrom(p []byte) (int, net.Addr, error) {
	if first := h.first; first != nil {
		h.first = nil
		return copy(p, first), net.UDPAddrFromAddrPort(h.Remote), nil
	}
	for {
		n, from, err := h.PacketConn.ReadFrom(p)
		switch {
		case err != nil:
			return 0, nil, err
		case addrPort(from) != h.Remote:
		case isQUIC(p[:n]):
			return n, from, nil
		default:
			h.knocker.handle(time.Now(), p[:n], h.Remote) // the follower may still lack its answer
		}
	}
}
