package udp

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Native says whether the sockets from Listen move a whole batch in one system call.
const Native = true

// spread adds sockets to the port that first holds. The first was bound without SO_REUSEPORT and gets it only now:
// binding with it would quietly join another process of the same user, and take half of its players.
func spread(first *net.UDPConn, n int) ([]Socket, error) {
	address := first.LocalAddr().String()
	leader, err := adopt(first)
	if err != nil {
		return nil, err
	}
	sockets := []Socket{leader}
	if n <= 1 || sharePort(leader.fd) != nil {
		return sockets, nil
	}
	shared := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, sharePort)
	}}
	for len(sockets) < n {
		conn, err := shared.ListenPacket(context.Background(), "udp", address)
		if err != nil {
			break // some sandboxes look at the option only when binding, and fewer sockets still serve
		}
		follower, err := adopt(conn.(*net.UDPConn))
		if err != nil {
			for _, socket := range sockets {
				socket.Close()
			}
			return nil, err
		}
		sockets = append(sockets, follower)
	}
	return sockets, nil
}

func sharePort(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) }

func control(raw syscall.RawConn, use func(fd int) error) error {
	var useErr error
	err := raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}

// adopt takes conn's socket away from the runtime's poller, and closes conn.
func adopt(conn *net.UDPConn) (*native, error) {
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	s := &native{addr: addrPortOf(conn.LocalAddr())}
	s.tryReceive = s.receiveWanted
	err = control(raw, func(fd int) (err error) {
		s.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewSyscallError("fcntl", err)
	})
	if err != nil {
		return nil, err
	}
	s.setOptions()
	if s.waiter, err = newWaiter(s.fd); err != nil {
		unix.Close(s.fd)
		return nil, err
	}
	return s, nil
}

// setOptions does without any option that the system refuses, as sandboxes do.
func (s *native) setOptions() {
	s.segments = canSegment(s.fd)
	growBuffer(s.fd, unix.SO_RCVBUFFORCE, unix.SO_RCVBUF)
	growBuffer(s.fd, unix.SO_SNDBUFFORCE, unix.SO_SNDBUF)
	if !s.addr.Addr().IsUnspecified() {
		return
	}
	level, option := unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO // covers IPv4 too, as mapped addresses
	if s.addr.Addr().Is4() {
		level, option = unix.IPPROTO_IP, unix.IP_PKTINFO
	}
	_ = unix.SetsockoptInt(s.fd, level, option, 1) // without it, routing chooses each reply's source address
}

// growBuffer passes the system's limit if the process is allowed to, and otherwise takes what it is given.
func growBuffer(fd, forced, limited int) {
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, forced, kernelBuffer) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, limited, kernelBuffer)
	}
}
