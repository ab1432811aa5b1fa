// Package udp reads and writes datagrams many to a system call where the system can, and one at a time
// behind the same interface where it cannot.
package udp

import (
	"net"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/net/network"
)

// kernelBuffer is asked for in each direction, to ride out a pause of the reader. The system may grant less.
const kernelBuffer = 4 << 20

// Packet is one datagram. Its addresses are never IPv4-mapped.
type Packet struct {
	// Data is the payload. A read fills it up to its capacity, and cuts off what does not fit.
	Data   []byte
	Remote netip.AddrPort
	// Local is the address that a datagram came to, or is to leave from. Only a native wildcard socket reports and
	// obeys it. The zero value lets the system choose.
	Local netip.Addr
}

// Socket is a bound UDP socket. One goroutine at a time may use it, but any may call Wake and Addr.
type Socket interface {
	// ReadBatch waits for datagrams, and returns how many it put in packets. That is none once the deadline (zero for
	// never) has passed, after a Wake, and now and then for no reason. An error means that the socket is dead.
	ReadBatch(packets []Packet, deadline time.Time) (int, error)
	// PollBatch is ReadBatch without the wait.
	PollBatch(packets []Packet) (int, error)
	// WriteBatch tries every packet, and returns how many could not be sent.
	WriteBatch(packets []Packet) (failed int)
	// Wake makes the current ReadBatch return, or else the next. It never blocks.
	Wake()
	Addr() netip.AddrPort
	Close() error
}

// IsSystem reports whether a network is the operating system's, as a nil one is.
func IsSystem(on network.Network) bool { return on == nil || on == network.System }

// Listen binds between one and n sockets to one address, and fails if anyone else has it. The system sends all that
// comes from one remote address to the same socket. A wildcard serves both IPv4 and IPv6 where the machine has both.
// Any network but the system's gives one socket, which is not native.
func Listen(on network.Network, address string, n int) ([]Socket, error) {
	if !IsSystem(on) {
		conn, err := on.ListenPacket(address)
		if err != nil {
			return nil, err
		}
		return []Socket{Wrap(conn)}, nil
	}
	conn, err := net.ListenPacket("udp", address)
	if err != nil {
		return nil, err
	}
	return spread(conn.(*net.UDPConn), n)
}

func addrPortOf(addr net.Addr) netip.AddrPort {
	if udp, ok := addr.(*net.UDPAddr); ok {
		return unmap(udp.AddrPort())
	}
	parsed, _ := netip.ParseAddrPort(addr.String())
	return unmap(parsed)
}

func unmap(addr netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}
