package udp

import (
	"net"
	"net/netip"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// nativeConn makes its calls as a native Socket does. It also writes without the socket's lock, which every QUIC connection
// would otherwise share.
type nativeConn struct {
	*net.UDPConn
	raw  syscall.RawConn
	ipv6 bool

	// The reader's own.
	tryReceive       func(fd uintptr) (done bool)
	in               headers
	wanted, received int
	errno            unix.Errno
}

// NewConn returns the cheapest way to make a Conn's calls on conn, which stays the caller's.
func NewConn(conn *net.UDPConn) Conn {
	raw, err := conn.SyscallConn()
	if err != nil {
		return newPortableConn(conn)
	}
	s := &nativeConn{UDPConn: conn, raw: raw, ipv6: conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Is6()}
	s.tryReceive = s.receive
	return s
}

func (s *nativeConn) ReadBatch(messages []ipv4.Message, _ int) (int, error) {
	s.wanted = len(messages)
	s.in.reserve(s.wanted)
	for i := range messages {
		s.in.messages[i].Header = s.in.envelopes[i].header(messages[i].Buffers[0], messages[i].OOB)
	}
	if err := s.raw.Read(s.tryReceive); err != nil {
		return 0, err
	}
	if s.errno != 0 {
		return 0, &net.OpError{Op: "read", Net: "udp", Err: os.NewSyscallError("recvmmsg", s.errno)}
	}
	for i, h := range s.in.messages[:s.received] {
		m := &messages[i]
		m.N, m.NN, m.Flags = int(h.Length), int(h.Header.Controllen), int(h.Header.Flags)
		m.Addr = net.UDPAddrFromAddrPort(s.in.envelopes[i].sender())
	}
	return s.received, nil
}

func (s *nativeConn) receive(fd uintptr) (done bool) {
	s.received, s.errno = transfer(unix.SYS_RECVMMSG, fd, s.in.messages[:s.wanted])
	return s.errno != unix.EAGAIN
}

// WriteMsgUDP leaves a full buffer and every failure to the ordinary call, which waits and words them.
func (s *nativeConn) WriteMsgUDP(payload, control []byte, to *net.UDPAddr) (n, controlN int, err error) {
	address, sent := to.AddrPort(), false
	if addr := address.Addr().Unmap(); addr.IsValid() && addr.Zone() == "" && (s.ipv6 || addr.Is4()) {
		_ = s.raw.Control(func(fd uintptr) { // it fails on a closed socket, as the ordinary call then does
			var e envelope
			header := e.header(payload, control)
			header.Namelen = e.setRecipient(netip.AddrPortFrom(addr, address.Port()), !s.ipv6)
			_, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&header)), unix.MSG_DONTWAIT)
			sent = errno == 0
		})
	}
	if !sent {
		return s.UDPConn.WriteMsgUDP(payload, control, to)
	}
	return len(payload), len(control), nil
}
