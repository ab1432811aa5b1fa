package transport

import (
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// rawUDP is to a relay's QUIC socket what [rawTCP] is to its WebSockets. It also writes without the socket's lock,
// which every connection would otherwise share.
type rawUDP struct {
	*net.UDPConn
	raw  syscall.RawConn
	ipv6 bool

	// The reader's own.
	tryReceive func(fd uintptr) (done bool)
	headers    []mmsghdr
	envelopes  []envelope
	received   int
	fullReads  uint8
	errno      unix.Errno
}

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	unix.Msghdr
	length uint32
}

// envelope is what a message header points to.
type envelope struct {
	payload unix.Iovec
	name    unix.RawSockaddrInet6 // or the shorter IPv4 form
}

func batchSocket(conn *net.UDPConn) packetSocket {
	raw, err := conn.SyscallConn()
	if err != nil {
		return portableSocket{conn, ipv4.NewPacketConn(conn)}
	}
	s := &rawUDP{UDPConn: conn, raw: raw, ipv6: conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Is6()}
	s.tryReceive = s.receive
	return s
}

func (e *envelope) name4() *unix.RawSockaddrInet4 {
	return (*unix.RawSockaddrInet4)(unsafe.Pointer(&e.name))
}

// port is in network order, at the same offset in both families.
func (e *envelope) port() []byte { return (*[2]byte)(unsafe.Pointer(&e.name.Port))[:] }

func (e *envelope) header(payload, control []byte) unix.Msghdr {
	e.payload.Base = unsafe.SliceData(payload)
	e.payload.SetLen(len(payload))
	h := unix.Msghdr{
		Name: (*byte)(unsafe.Pointer(&e.name)), Namelen: unix.SizeofSockaddrInet6, Iov: &e.payload, Iovlen: 1,
		Control: unsafe.SliceData(control),
	}
	h.SetControllen(len(control))
	return h
}

func (e *envelope) sender() *net.UDPAddr {
	addr := netip.AddrFrom16(e.name.Addr)
	if e.name.Family == unix.AF_INET {
		addr = netip.AddrFrom4(e.name4().Addr)
	} else if e.name.Scope_id != 0 {
		addr = addr.WithZone(strconv.Itoa(int(e.name.Scope_id)))
	}
	return net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, binary.BigEndian.Uint16(e.port())))
}

func (s *rawUDP) ReadBatch(messages []ipv4.Message, _ int) (int, error) {
	if len(s.headers) != len(messages) {
		s.headers, s.envelopes = make([]mmsghdr, len(messages)), make([]envelope, len(messages))
	}
	for i := range messages {
		s.headers[i].Msghdr = s.envelopes[i].header(messages[i].Buffers[0], messages[i].OOB)
	}
	if err := s.raw.Read(s.tryReceive); err != nil {
		return 0, err
	}
	if s.errno != 0 {
		return 0, &net.OpError{Op: "read", Net: "udp", Err: os.NewSyscallError("recvmmsg", s.errno)}
	}
	for i, h := range s.headers[:s.received] {
		m := &messages[i]
		m.N, m.NN, m.Flags, m.Addr = int(h.length), int(h.Controllen), int(h.Flags), s.envelopes[i].sender()
	}
	return s.received, nil
}

func (s *rawUDP) receive(fd uintptr) (done bool) {
	if s.received == len(s.headers) {
		if s.fullReads++; s.fullReads%announceEvery == 0 {
			_, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0) // any announced call will do
		}
	}
	for {
		n, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, fd,
			uintptr(unsafe.Pointer(&s.headers[0])), uintptr(len(s.headers)), unix.MSG_DONTWAIT, 0, 0)
		if s.received, s.errno = int(n), errno; errno != unix.EINTR {
			return errno != unix.EAGAIN
		}
	}
}

// WriteMsgUDP leaves a full buffer and every failure to the ordinary call, which waits and words them.
func (s *rawUDP) WriteMsgUDP(payload, control []byte, to *net.UDPAddr) (n, controlN int, err error) {
	address, sent := to.AddrPort(), false
	if addr := address.Addr().Unmap(); addr.IsValid() && addr.Zone() == "" && (s.ipv6 || addr.Is4()) {
		_ = s.raw.Control(func(fd uintptr) { // it fails on a closed socket, as the ordinary call then does
			var e envelope
			if s.ipv6 {
				e.name = unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: addr.As16()}
			} else {
				*e.name4() = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: addr.As4()}
			}
			binary.BigEndian.PutUint16(e.port(), address.Port())
			header := e.header(payload, control)
			_, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&header)), unix.MSG_DONTWAIT)
			sent = errno == 0
		})
	}
	if !sent {
		return s.UDPConn.WriteMsgUDP(payload, control, to)
	}
	return len(payload), len(control), nil
}
