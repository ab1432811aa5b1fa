package udp

import (
	"net"
	"net/netip"
	"slices"
)

// divertQueue is a few milliseconds of a busy port.
const divertQueue = 512

// Share splits a port between its owner and up to n sockets. A datagram that begins with the given byte belongs to
// the socket that its second byte numbers, modulo their count. Closing the sockets leaves conn open.
//
// Linux delivers those itself. Elsewhere there is one socket, and the owner must pass it each datagram that it reads
// through divert, which reports whether it took it.
func Share(conn net.PacketConn, first byte, n int, overflowed func()) (_ []Socket, divert func([]byte, netip.AddrPort) bool) {
	if sockets := steer(conn, first, n); sockets != nil {
		return sockets, nil
	}
	d := &diverted{PacketConn: conn, waiting: make(chan Packet, divertQueue), closed: make(chan struct{})}
	return []Socket{Wrap(d)}, func(datagram []byte, from netip.AddrPort) bool {
		if len(datagram) == 0 || datagram[0] != first {
			return false
		}
		select {
		case d.waiting <- Packet{Data: slices.Clone(datagram), Remote: from}:
		default:
			overflowed()
		}
		return true
	}
}

// diverted reads what a port's owner passes on, and writes to the port.
type diverted struct {
	net.PacketConn
	waiting chan Packet
	closed  chan struct{}
}

func (d *diverted) ReadFrom(p []byte) (int, net.Addr, error) {
	select {
	case packet := <-d.waiting:
		return copy(p, packet.Data), net.UDPAddrFromAddrPort(packet.Remote), nil
	case <-d.closed:
		return 0, nil, net.ErrClosed
	}
}

func (d *diverted) Close() error {
	close(d.closed)
	return nil
}
