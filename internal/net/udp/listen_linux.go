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
	return append(sockets, join(address, n-1)...), nil
}

// join binds up to n more sockets to a port that is shared. Some sandboxes allow none, and fewer sockets still serve.
func join(address string, n int) (sockets []Socket) {
	shared := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error { return control(raw, sharePort) }}
	for range n {
		conn, err := shared.ListenPacket(context.Background(), "udp", address)
		if err != nil {
			break
		}
		socket, err := adopt(conn.(*net.UDPConn))
		if err != nil {
			break
		}
		sockets = append(sockets, socket)
	}
	return sockets
}

// steer is [Share] in the kernel, which numbers a port's sockets in the order that they joined. It returns nil if the
// system refuses.
func steer(owner net.PacketConn, first byte, n int) []Socket {
	conn, isSystem := owner.(*net.UDPConn)
	if !isSystem {
		return nil
	}
	raw, err := conn.SyscallConn()
	if err != nil || control(raw, sharePort) != nil {
		return nil
	}
	sockets := join(conn.LocalAddr().String(), n)
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: 0},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(first), Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0}, // the owner, which also gets what is too short to load from
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: 1},
		{Code: unix.BPF_ALU | unix.BPF_MOD | unix.BPF_K, K: uint32(len(sockets))},
		{Code: unix.BPF_ALU | unix.BPF_ADD | unix.BPF_K, K: 1},
		{Code: unix.BPF_RET | unix.BPF_A},
	}
	attach := func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF,
			&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
	}
	if len(sockets) > 0 && control(raw, attach) == nil {
		return sockets
	}
	for _, socket := range sockets {
		socket.Close()
	}
	return nil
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
