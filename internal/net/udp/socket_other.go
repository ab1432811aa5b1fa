//go:build !linux

package udp

import "net"

// Native says whether the sockets from Listen move a whole batch in one system call.
const Native = false

func spread(conn *net.UDPConn, _ int) ([]Socket, error) {
	// Some systems refuse a size above their limit instead of trimming it.
	for size := kernelBuffer; size >= 256<<10; size /= 2 {
		if conn.SetReadBuffer(size) == nil && conn.SetWriteBuffer(size) == nil {
			break
		}
	}
	return []Socket{Wrap(conn)}, nil
}

// NewConn returns the cheapest way to make a Conn's calls on conn, which stays the caller's.
func NewConn(conn *net.UDPConn) Conn { return newPortableConn(conn) }

func steer(net.PacketConn, byte, int) []Socket { return nil }
