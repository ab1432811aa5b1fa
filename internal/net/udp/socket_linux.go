package udp

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// native is a non-blocking socket served by recvmmsg and sendmmsg.
type native struct {
	fd      int // -1 once closed
	addr    netip.AddrPort
	waiter  *waiter
	in, out headers
	// segments says whether the kernel takes runs of datagrams.
	segments bool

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

// firstRead is how many datagrams are asked for until one read fills them all. Making a batch's headers ready takes
// longer than reading the one datagram that a quiet socket has.
const firstRead = 4

func (s *native) receive(packets []Packet) (int, error) {
	first := min(firstRead, len(packets))
	n, err := s.receiveAll(packets[:first])
	if n < first || n == len(packets) {
		return n, err
	}
	more, _ := s.receiveAll(packets[n:]) // the next read meets any failure
	return n + more, nil
}

func (s *native) receiveAll(packets []Packet) (int, error) {
	s.in.reserve(len(packets))
	for i := range packets {
		s.in.expect(i, packets[i].Data[:cap(packets[i].Data)])
	}
	n, errno := transfer(unix.SYS_RECVMMSG, uintptr(s.fd), s.in.messages[:len(packets)])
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
	for inRuns := s.segments; len(packets) > 0; inRuns = false {
		messages := s.pack(packets, inRuns)
		for len(messages) > 0 {
			n, errno := transfer(unix.SYS_SENDMMSG, uintptr(s.fd), messages)
			if n == 0 && messages[0].Header.Iovlen > 1 {
				// A run cannot be fragmented for a narrow path, and some devices take none, so the rest go singly.
				s.segments = errno != unix.EIO
				break
			}
			if n == 0 { // the kernel stops at a datagram that it refuses, so step over it
				n = 1
				failed++
			}
			for i := range n {
				packets = packets[messages[i].Header.Iovlen:]
			}
			messages = messages[n:]
		}
	}
	return failed
}

func (s *native) pack(packets []Packet, inRuns bool) []mmsghdr {
	messages := 0
	for i := 0; i < len(packets); messages++ {
		s.out.pack(messages, &packets[i], s.addr.Addr())
		n := 1
		if inRuns {
			n = runLength(packets[i:])
		}
		if n > 1 {
			s.out.extend(messages, packets[i:i+n], s.out.vectors[i:i+n])
		}
		i += n
	}
	return s.out.messages[:messages]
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
