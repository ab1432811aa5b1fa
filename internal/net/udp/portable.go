package udp

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/util/wait"
)

const (
	readAhead      = 8
	portableBuffer = 2048

	// A read error is usually about one datagram: an ICMP report, or an overflow. A long run of them must not spin.
	errorsBeforeRest = 256
	errorRest        = 10 * time.Millisecond
)

// portable reads on a goroutine of its own. Interrupting reads with deadlines instead would let a stream of Wakes
// keep the caller from ever reading.
type portable struct {
	conn    net.PacketConn
	udp     *net.UDPConn // conn, if it has the calls that do not allocate
	arrived chan Packet  // closed by the reader as it ends
	free    chan []byte
	woken   chan struct{}
	closing chan struct{}
	timer   *time.Timer
}

// Wrap makes a Socket of any packet connection, which it then owns. It reads at most 2,048 bytes of a datagram, and
// blocks only in ways that testing/synctest understands.
func Wrap(conn net.PacketConn) Socket {
	s := &portable{
		conn:    conn,
		arrived: make(chan Packet, readAhead),
		free:    make(chan []byte, readAhead),
		woken:   make(chan struct{}, 1),
		closing: make(chan struct{}),
		timer:   time.NewTimer(time.Hour),
	}
	s.udp, _ = conn.(*net.UDPConn)
	for range readAhead {
		s.free <- make([]byte, portableBuffer)
	}
	go s.readLoop()
	return s
}

func (s *portable) readLoop() {
	defer close(s.arrived)
	for {
		select {
		case <-s.closing:
			return
		case buffer := <-s.free:
			packet, open := s.readPastErrors(buffer)
			if !open {
				return
			}
			s.arrived <- packet
		}
	}
}

func (s *portable) readPastErrors(buffer []byte) (packet Packet, open bool) {
	for failures := 1; ; failures++ {
		n, from, err := s.read(buffer)
		if err == nil || errors.Is(err, net.ErrClosed) {
			return Packet{Data: buffer[:max(n, 0)], Remote: from}, err == nil
		}
		if failures%errorsBeforeRest == 0 {
			select {
			case <-s.closing:
				return Packet{}, false
			case <-time.After(errorRest):
			}
		}
	}
}

func (s *portable) read(buffer []byte) (int, netip.AddrPort, error) {
	if s.udp != nil {
		n, from, err := s.udp.ReadFromUDPAddrPort(buffer)
		return n, unmap(from), err
	}
	n, from, err := s.conn.ReadFrom(buffer)
	if err != nil {
		return 0, netip.AddrPort{}, err
	}
	return n, addrPortOf(from), nil
}

func (s *portable) ReadBatch(packets []Packet, deadline time.Time) (int, error) {
	var expired <-chan time.Time
	if !deadline.IsZero() {
		s.timer.Reset(max(time.Until(deadline), wait.Soon))
		expired = s.timer.C
	}
	select {
	case packet, open := <-s.arrived:
		if !open {
			return 0, net.ErrClosed
		}
		s.take(&packets[0], packet)
		n, _ := s.PollBatch(packets[1:]) // the next call meets the same error
		return 1 + n, nil
	case <-s.woken:
	case <-expired:
	}
	return 0, nil
}

func (s *portable) PollBatch(packets []Packet) (int, error) {
	for n := range packets {
		select {
		case packet, open := <-s.arrived:
			if !open {
				return n, net.ErrClosed
			}
			s.take(&packets[n], packet)
		default:
			return n, nil
		}
	}
	return len(packets), nil
}

func (s *portable) take(into *Packet, packet Packet) {
	data := into.Data[:cap(into.Data)]
	*into = Packet{Data: data[:copy(data, packet.Data)], Remote: packet.Remote}
	s.free <- packet.Data[:portableBuffer]
}

func (s *portable) WriteBatch(packets []Packet) (failed int) {
	for _, packet := range packets {
		var err error
		if s.udp != nil {
			_, err = s.udp.WriteToUDPAddrPort(packet.Data, packet.Remote)
		} else {
			_, err = s.conn.WriteTo(packet.Data, net.UDPAddrFromAddrPort(packet.Remote))
		}
		if err != nil {
			failed++
		}
	}
	return failed
}

func (s *portable) Wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

func (s *portable) Addr() netip.AddrPort { return addrPortOf(s.conn.LocalAddr()) }

func (s *portable) Close() error {
	select {
	case <-s.closing:
		return net.ErrClosed
	default:
	}
	close(s.closing)
	s.timer.Stop()
	err := s.conn.Close()
	for range s.arrived { // until the reader has ended
	}
	return err
}
