package punch

import (
	"net"
	"net/netip"
	"time"
)

// Conn is the socket as QUIC sees it, which reaches one address and hears no other.
type Conn struct {
	net.PacketConn
	Remote  netip.AddrPort
	checker *checker
	first   []byte // a packet that was read before QUIC began
}

func isQUIC(packet []byte) bool { return len(packet) > 0 && packet[0] >= 0x40 }

// ReadFrom returns only the other player's QUIC packets.
func (c *Conn) ReadFrom(p []byte) (int, net.Addr, error) {
	if first := c.first; first != nil {
		c.first = nil
		return copy(p, first), net.UDPAddrFromAddrPort(c.Remote), nil
	}
	for {
		n, from, err := c.PacketConn.ReadFrom(p)
		switch {
		case err != nil:
			return 0, nil, err
		case addrPort(from) != c.Remote:
		case isQUIC(p[:n]):
			return n, from, nil
		default:
			c.checker.handle(time.Now(), p[:n], c.Remote) // the follower may still lack its answer
		}
	}
}
