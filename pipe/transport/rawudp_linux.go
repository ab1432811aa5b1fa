package transport

import (
	"net"
	"net/netip"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/culvert/culvert/internal/net/rawsocket"
)

// rawUDP is to a relay's QUIC socket what [rawTCP] is to its WebSockets. It also writes without the socket's lock,
// which every connection would otherwise share.
type rawUDP struct {
	*net.UDPConn
	raw  syscall.RawConn
	ipv6 bool

	// The reader's own.
	tryReceive func(fd uintptr) (done bool)
	headers    []rawsocket.Message
	envelopes  []rawsocket.Envelope
	received   int
	fullReads  rawsocket.Streak
	errno      unix.Errno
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

func (s *rawUDP) ReadBatch(messages []ipv4.Message, _ int) (int, error) {
	if len(s.headers) != len(messages) {
		s.headers, s.envelopes = make([]rawsocket.Message, len(messages)), make([]rawsocket.Envelope, len(messages))
	}
	for i := range messages {
		s.headers[i].Header = s.envelopes[i].Header(messages[i].Buffers[0], messages[i].OOB)
	}
	if err := s.raw.Read(s.tryReceive); err != nil {
		return 0, err
	}
	if s.errno != 0 {
		return 0, &net.OpError{Op: "read", Net: "udp", Err: os.NewSyscallError("recvmmsg", s.errno)}
	}
	for i, h := range s.headers[:s.received] {
		m := &messages[i]
		m.N, m.NN, m.Flags = int(h.Length), int(h.Header.Controllen), int(h.Header.Flags)
		m.Addr = net.UDPAddrFromAddrPort(s.envelopes[i].Sender())
	}
	return s.received, nil
}

func (s *rawUDP) receive(fd uintptr) (done bool) {
	if s.received == len(s.headers) && s.fullReads.Due(announceEvery) {
		rawsocket.WakeMonitor()
	}
	s.received, s.errno = rawsocket.Transfer(unix.SYS_RECVMMSG, fd, s.headers)
	return s.errno != unix.EAGAIN
}

// WriteMsgUDP leaves a full buffer and every failure to the ordinary call, which waits and words them.
func (s *rawUDP) WriteMsgUDP(payload, control []byte, to *net.UDPAddr) (n, controlN int, err error) {
	address, sent := to.AddrPort(), false
	if addr := address.Addr().Unmap(); addr.IsValid() && addr.Zone() == "" && (s.ipv6 || addr.Is4()) {
		_ = s.raw.Control(func(fd uintptr) { // it fails on a closed socket, as the ordinary call then does
			var e rawsocket.Envelope
			header := e.Header(payload, control)
			header.Namelen = e.SetRecipient(netip.AddrPortFrom(addr, address.Port()), !s.ipv6)
			_, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&header)), unix.MSG_DONTWAIT)
			sent = errno == 0
		})
	}
	if !sent {
		return s.UDPConn.WriteMsgUDP(payload, control, to)
	}
	return len(payload), len(control), nil
}
