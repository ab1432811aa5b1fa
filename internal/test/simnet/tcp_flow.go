package simnet

import (
	"bytes"
	"time"
)

// TCP is modelled as Reno with selective acknowledgements. The sender does not infer losses: the network tells
// it of each, as late as a real one would find out.
const (
	segmentSize   = 1448
	initialWindow = 10 * segmentSize
	receiveBuffer = 128 << 10
	// The send buffer holds what is in flight and this much more, as transport.System's sockets do.
	maxUnsent            = 16 << 10
	minRetransmitTimeout = 200 * time.Millisecond
	maxBackoffs          = 4
	maxFastRetransmits   = 3
)

type segment struct {
	offset int
	data   []byte // empty in the segment that ends the stream
	losses int
}

// cost makes the empty segment count as in flight.
func (s *segment) cost() int { return max(len(s.data), 1) }

type tcpSender struct {
	unsent bytes.Buffer
	lost   []*segment // to be sent again
	next   int        // the offset of the first unsent byte
	limit  int        // the offset that the peer has room up to
	ended  bool

	inFlight, window, threshold int
	recoveredAt                 int // losses before this offset have already cut the window
}

type tcpReceiver struct {
	unread bytes.Buffer
	early  map[int]*segment // by offset, waiting for a gap to fill
	next   int
	limit  int // as last told to the peer
	ended  bool
}

// transmit sends all that the congestion window and the peer's buffer allow.
func (c *tcpConn) transmit() {
	for c.broken == nil && !c.stalled && c.out.inFlight < c.out.window {
		s := c.out.take(c.closed)
		if s == nil {
			return
		}
		c.out.inFlight += s.cost()
		c.host.network.send(&packet{
			kind: tcpSegment, size: len(s.data), from: c.host, to: c.peer.host,
			arrive:  func() { c.peer.receive(s) },
			dropped: func() { c.host.network.after(c.timeToNotice(s), func() { c.resend(s) }) },
		})
		c.changed.Broadcast()
	}
}

func (out *tcpSender) take(closed bool) (s *segment) {
	switch size := min(out.unsent.Len(), segmentSize, out.limit-out.next); {
	case len(out.lost) > 0:
		s, out.lost = out.lost[0], out.lost[1:]
	case size > 0:
		s = &segment{offset: out.next, data: bytes.Clone(out.unsent.Next(size))}
		out.next += size
	case closed && !out.ended && out.unsent.Len() == 0:
		s, out.ended = &segment{offset: out.next}, true
	}
	return s
}

// timeToNotice is a round trip when later segments reveal the loss, and a timeout when none can.
func (c *tcpConn) timeToNotice(s *segment) time.Duration {
	roundTrip := time.Millisecond
	for _, w := range []*wire{&c.host.up, &c.peer.host.down, &c.peer.host.up, &c.host.down} {
		roundTrip += w.Delay + max(w.busyUntil-c.host.network.now(), 0)
	}
	if s.losses < maxFastRetransmits && c.out.next > s.offset+len(s.data) {
		return roundTrip
	}
	return roundTrip + minRetransmitTimeout<<min(max(s.losses-1, 0), maxBackoffs)
}

func (c *tcpConn) resend(s *segment) {
	out := &c.out
	s.losses++
	out.inFlight -= s.cost()
	out.lost = append(out.lost, s)
	if s.offset >= out.recoveredAt || s.losses > 1 {
		out.threshold = max(out.window/2, 2*segmentSize)
		out.window, out.recoveredAt = out.threshold, out.next
	}
	c.transmit()
}

func (c *tcpConn) acknowledged(s *segment, limit int) {
	out := &c.out
	switch {
	case out.inFlight < out.window/2 || s.offset < out.recoveredAt: // the window is not in use, or was just cut
	case out.window < out.threshold:
		out.window += len(s.data)
	default:
		out.window += len(s.data) * segmentSize / out.window
	}
	out.inFlight -= s.cost()
	c.allow(limit)
	c.forgetIfDone()
}

func (c *tcpConn) allow(limit int) {
	c.out.limit = max(c.out.limit, limit)
	c.transmit()
}

func (c *tcpConn) receive(s *segment) {
	if c.closed && len(s.data) > 0 {
		c.abort()
	}
	if c.broken != nil {
		return
	}
	in := &c.in
	in.early[s.offset] = s
	for ready := in.early[in.next]; ready != nil; ready = in.early[in.next] {
		delete(in.early, in.next)
		in.unread.Write(ready.data)
		in.next += len(ready.data)
		in.ended = len(ready.data) == 0
		c.changed.Broadcast()
	}
	limit := in.room()
	in.limit = limit
	c.signalPeer(func() { c.peer.acknowledged(s, limit) })
}

// room is the offset up to which the buffer can take bytes.
func (in *tcpReceiver) room() int { return in.next - in.unread.Len() + receiveBuffer }

// offerRoom tells the peer when reading has freed a useful part of the buffer.
func (c *tcpConn) offerRoom() {
	if limit := c.in.room(); c.broken == nil && limit-c.in.limit >= receiveBuffer/4 {
		c.in.limit = limit
		c.signalPeer(func() { c.peer.allow(limit) })
	}
}
