//go:build linux || darwin

package network

import (
	"net"

	"golang.org/x/sys/unix"
)

// maxUnsent is one TLS record: enough to keep a link busy between writes.
const maxUnsent = 16 << 10

// tuneForDelay ignores failure, since a socket without the option still works.
func tuneForDelay(conn *net.TCPConn) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
		avoidBBR(int(fd))
	})
}
