package udpbatch

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// native is a non-blocking socket served by recvmmsg and sendmmsg.
type native struct {
	fd      int // -1 once closed
	addr    netip.AddrPort
	waiter  *waiter
	in, out headers

	// A closure over ReadBatch's variables would be allocated on each call, so they live here.
	tryReceive func(uintptr) bool
	wanted     []Packet
	received   int
	failure    error
}

func (s *native) ReadBatch(packets []Packet, deadline time.Time) (int, error) {
	if s.fd < 0 {
		return 0, net.ErrClosed
	}
	s.wanted, s.received, s.failure = packets, 0, nil
	if err := s.waiter.wait(deadline, s.tryReceive); err != nil {
		return 0, err
	}
	return s.received, s.failure
}

func (s *native) receiveWanted(uintptr) bool {
	s.received, s.failure = s.receive(s.wanted)
	return s.received > 0 || s.failure != nil
}

func (s *native) PollBatch(packets []Packet) (int, error) {
	if s.fd < 0 {
		return 0, net.ErrClosed
	}
	if err := s.waiter.listen(false); err != nil {
		return 0, err
	}
	return s.receive(packets)
}

func (s *native) receive(packets []Packet) (int, error) {
	s.in.reserve(len(packets))
	for i := range packets {
		s.in.expect(i, packets[i].Data[:cap(packets[i].Data)])
	}
	n, errno := s.transfer(unix.SYS_RECVMMSG, s.in.messages[:len(packets)])
	if errno == unix.EBADF || errno == unix.ENOTSOCK || errno == unix.ENOSYS {
		return 0, os.NewSyscallError("recvmmsg", errno)
	}
	// Any other error is an empty queue, a passing shortage, or news of some earlier datagram.
	for i := range n {
		s.in.unpack(i, &packets[i])
	}
	return n, nil
}

func (s *native) WriteBatch(packets []Packet) (failed int) {
	s.out.reserve(len(packets))
	for i := range packets {
		s.out.pack(i, &packets[i], s.addr.Addr())
	}
	for rest := s.out.messages[:len(packets)]; len(rest) > 0; {
		n, _ := s.transfer(unix.SYS_SENDMMSG, rest)
		if n == 0 { // the kernel stops at a datagram that it refuses, so step over it
			n = 1
			failed++
		}
		rest = rest[n:]
	}
	return failed
}

// transfer makes a raw call, since it cannot block, and telling the scheduler would wake its monitor thread.
func (s *native) transfer(call uintptr, messages []mmsghdr) (int, unix.Errno) {
	for {
		n, _, errno := unix.RawSyscall6(call, uintptr(s.fd),
			uintptr(unsafe.Pointer(&messages[0])), uintptr(len(messages)), unix.MSG_DONTWAIT, 0, 0)
		if errno == 0 {
			return int(n), 0
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

func (s *native) Wake()                { s.waiter.wake() }
func (s *native) Addr() netip.AddrPort { return s.addr }

func (s *native) Close() error {
	if s.fd < 0 {
		return net.ErrClosed
	}
	err := errors.Join(s.waiter.file.Close(), unix.Close(s.fd))
	s.fd = -1
	return err
}
