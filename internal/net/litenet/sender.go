package litenet

import (
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
	"github.com/culvert/culvert/internal/util/deadline"
	"github.com/culvert/culvert/internal/util/fifo"
)

const (
	// lossThreshold is how many later sends must be acknowledged before a packet counts as lost without any wait.
	lossThreshold = 3

	maxMergedMessage = MTU - wire.ChanneledHeader - wire.EntryHeader
)

// sender is the sending half of the reliable ordered channel.
type sender struct {
	// queue holds the packets from start on. Its first 64 are the window, where nil means acknowledged.
	queue      fifo.Queue[*heldPacket]
	start      wire.Seq
	fragmentID uint16
	overgrown  bool // the queue's ring is larger than a window
	backlog    int  // the weight of the packets beyond the window

	serial, ackedSerial int64     // of the latest send, and of the latest that has been acknowledged
	resendAt            time.Time // when transmit next has work
	waitingSince        time.Time // for the window to move; zero with nothing in flight
}

func (s *sender) idle() bool { return s.queue.Len() == 0 }

func (s *sender) enqueue(number uint8, head, body []byte) {
	size := len(head) + len(body)
	if size > MaxUnfragmented(Reliable) {
		s.enqueueFragments(number, head, body)
		return
	}
	var p *heldPacket
	if size == 0 || size > maxMergedMessage { // an empty entry would end the list
		p = newHeldPacket()
		p.data = wire.AppendChanneled(p.data, wire.Channeled, number, s.push(p), wire.ChannelOrdered)
	} else {
		p = s.packetWithRoom(number, wire.EntryHeader+size)
		p.data = wire.AppendEntryHeader(p.data, size)
	}
	p.data = append(append(p.data, head...), body...)
	s.weighLast()
}

// packetWithRoom returns a ReliableMerged at the back of the queue. One that has been sent must never change.
func (s *sender) packetWithRoom(number uint8, size int) *heldPacket {
	if !s.idle() {
		last := *s.queue.At(s.queue.Len() - 1)
		if last != nil && last.sends == 0 && last.data.Kind() == wire.ReliableMerged && len(last.data)+size <= MTU {
			return last
		}
	}
	p := newHeldPacket()
	p.data = wire.AppendChanneled(p.data, wire.ReliableMerged, number, s.push(p), wire.ChannelOrdered)
	return p
}

func (s *sender) enqueueFragments(number uint8, head, body []byte) {
	s.fragmentID++
	fragment := wire.Fragment{ID: s.fragmentID, Total: uint16(Packets(len(head) + len(body)))}
	for ; fragment.Part < fragment.Total; fragment.Part++ {
		fromHead := min(len(head), chunkSize)
		fromBody := min(len(body), chunkSize-fromHead)
		p := newHeldPacket()
		p.data = wire.AppendFragment(p.data, number, s.push(p), fragment)
		p.data = append(append(p.data, head[:fromHead]...), body[:fromBody]...)
		head, body = head[fromHead:], body[fromBody:]
		s.weighLast()
	}
}

// push queues p, and returns the sequence that its place gives it.
func (s *sender) push(p *heldPacket) wire.Seq {
	s.queue.Push(p)
	return s.start.Add(s.queue.Len() - 1)
}

// weighLast counts a message or fragment that was put in the last packet.
func (s *sender) weighLast() {
	if last := s.queue.Len() - 1; last >= wire.Window {
		(*s.queue.At(last)).weight++
		s.backlog++
		s.overgrown = true
	}
}

func (s *sender) acknowledge(now time.Time, base wire.Seq, bitmap uint64, rtt *roundTrip) {
	lag := s.start.Since(base)
	if !base.Valid() || lag < 0 || lag >= wire.Window {
		return
	}
	var timed time.Time
	for i := range min(s.queue.Len(), wire.Window-lag) { // later sequences share their bits with earlier ones
		p := *s.queue.At(i)
		if p == nil || p.sends == 0 || bitmap&s.start.Add(i).Bit() == 0 {
			continue
		}
		if p.sends == 1 { // otherwise there is no telling which copy arrived
			timed = p.sentAt
		}
		if p.sends == 1 || now.Sub(p.sentAt) >= rtt.smoothed/2 {
			s.ackedSerial = max(s.ackedSerial, p.serial)
		}
		*s.queue.At(i) = nil
		p.release()
	}
	if !timed.IsZero() {
		rtt.sample(now, timed)
	}
	s.slide()
}

func (s *sender) slide() {
	for !s.idle() && *s.queue.Front() == nil {
		s.queue.Pop()
		s.start, s.waitingSince = s.start.Add(1), time.Time{}
		if s.queue.Len() >= wire.Window {
			s.backlog -= (*s.queue.At(wire.Window - 1)).weight
		}
	}
	if s.idle() && s.overgrown {
		s.queue, s.overgrown = fifo.Queue[*heldPacket]{}, false
	}
}

// transmit sends whatever in the window is new or overdue.
func (s *sender) transmit(now time.Time, rtt *roundTrip, out *packer) {
	s.resendAt = time.Time{}
	for i := range min(s.queue.Len(), wire.Window) {
		p := *s.queue.At(i)
		if p == nil {
			continue
		}
		if p.sends == 0 || !now.Before(s.dueAt(p, rtt)) {
			if !out.afford(len(p.data)) {
				s.resendAt = time.Time{} // only a packet from the peer can change that
				break
			}
			s.serial++
			p.sends, p.serial, p.sentAt = p.sends+1, s.serial, now
			out.add(p.data)
		}
		s.resendAt = deadline.Earlier(s.resendAt, s.dueAt(p, rtt))
	}
	if !s.idle() && s.waitingSince.IsZero() {
		s.waitingSince = now
	}
}

func (s *sender) dueAt(p *heldPacket, rtt *roundTrip) time.Time {
	switch overtaken := s.ackedSerial - p.serial; {
	case overtaken >= lossThreshold:
		return p.sentAt
	case overtaken > 0:
		return p.sentAt.Add(rtt.reorderDelay())
	}
	return p.sentAt.Add(rtt.resendDelay(p.sends))
}

func (s *sender) discard() {
	for !s.idle() {
		s.queue.Pop().release()
	}
	*s = sender{}
}
