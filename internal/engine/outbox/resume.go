package outbox

import (
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/util/fifo"
	"github.com/culvert/culvert/pipe"
)

// ackDelay lets an Ack cover several messages, or share another frame's packet.
const ackDelay = 100 * time.Millisecond

// Keep has the channel hold each reliable message until the peer acknowledges it. Call it before the first push.
func (c *Channel) Keep() {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	c.keeps = true
}

// Acknowledge sends an Ack soon. A later one takes the place of any that has yet to go.
func (c *Channel) Acknowledge(now time.Time, received, delivered uint64) {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	if o := c.box; len(o.acks) == 0 {
		o.acksDue = now.Add(ackDelay)
		o.wakeBy(o.acksDue)
	}
	if c.ack.Channel == 0 {
		c.box.acks = append(c.box.acks, c)
	}
	c.ack = frame.Ack{Channel: c.id, Received: received, Delivered: delivered}
}

// takeAcks sends them with control frames such as credit, or once they are half due. One in every packet would cost
// the peer more than the message.
func (o *Outbox) takeAcks(now time.Time, b *Batch) {
	if len(o.acks) > 0 && len(b.Stream) == 0 && o.acksDue.Sub(now) > ackDelay/2 {
		o.wakeBy(o.acksDue)
		return
	}
	for _, c := range o.acks {
		if !c.closed && !c.suspended {
			b.Stream = c.ack.Append(b.Stream)
		}
		c.ack = frame.Ack{}
	}
	clear(o.acks)
	o.acks = o.acks[:0]
}

// keep holds a part that has gone.
func (l *lane) keep(q queued) {
	l.sent.Push(q)
	if l.unfinished += q.message.data.Cost(); !q.message.data.More {
		c := l.channel
		c.unacked.Push(l)
		c.unackedBytes += l.unfinished
		l.unacked, l.unfinished = l.unacked+1, 0
	}
}

// Acknowledged frees the messages that the peer has received, counted from the start of the membership.
func (c *Channel) Acknowledged(now time.Time, received uint64) error {
	c.box.mu.Lock()
	var few [32]*Message
	done, err := c.acknowledged(few[:0], received)
	done, due := c.makeRoom(done, nil)
	c.box.mu.Unlock()
	pay(now, due)
	releaseAll(now, done)
	return err
}

func (c *Channel) acknowledged(done []*Message, received uint64) ([]*Message, error) {
	if !c.closed && !c.expects(received) {
		return done, pipe.ErrProtocol.Errorf("%d messages were acknowledged, of %d sent and after %d", received, c.sent(), c.acked)
	}
	for ; c.acked < received && !c.closed; c.acked++ {
		l := c.unacked.Pop()
		for more := true; more && l.sent.Len() > 0; { // a lane that was discarded has none
			m := l.sent.Pop().message
			done, more = append(done, m), m.data.More
			c.unackedBytes -= m.data.Cost()
		}
		l.unacked--
		l.retireIfIdle()
	}
	if c.schedule() {
		c.box.wake()
	}
	return done, nil
}

// Suspend stops the channel's sending for good. It goes on holding reliable messages, for [Channel.MoveTo].
func (c *Channel) Suspend(now time.Time) {
	var due []refund
	var dropped []*Message
	c.box.mu.Lock()
	c.suspended = true
	for l := range c.lanes {
		dropped = l.large.discard(l.small.discard(dropped))
		for i := 0; c.box.side == Relay && i < l.reliable.Len(); i++ { // or a peer that is away would pace its senders
			due = l.reliable.At(i).settle(due)
		}
	}
	c.box.mu.Unlock()
	pay(now, due)
	releaseAll(now, dropped)
}

// MoveTo closes a suspended channel, and queues what its peer lacks on a new one. The peer has received so many
// messages, and offset bytes of the next. It returns the senders of messages that are lacking and were discarded.
func (c *Channel) MoveTo(now time.Time, next *Channel, received, offset uint64) (lost []string, err error) {
	if err := c.Acknowledged(now, received); err != nil {
		return nil, err
	}
	type moved struct {
		sender string
		queued
	}
	var waiting []moved
	c.box.mu.Lock()
	for c.closed = true; c.unacked.Len() > 0; {
		if l := c.unacked.Pop(); l.sent.Len() == 0 && !slices.Contains(lost, l.sender) {
			lost = append(lost, l.sender)
		}
	}
	for l := range c.lanes {
		for l.lastFrame, l.unacked = nil, 0; l.sent.Len() > 0; {
			waiting = append(waiting, moved{l.sender, l.sent.Pop()})
		}
		for l.reliable.Len() > 0 {
			waiting = append(waiting, moved{l.sender, l.popReliable()})
		}
	}
	excess, excessBytes := c.excess, c.excessBytes
	c.excess, c.excessBytes = fifo.Queue[*Message]{}, 0
	c.box.mu.Unlock()

	next.box.mu.Lock()
	defer next.box.mu.Unlock()
	next.keeps, next.acked, next.excess, next.excessBytes = true, received, excess, excessBytes
	for _, m := range waiting {
		next.laneOf(m.sender).pushReliable(now, m.queued)
	}
	switch l := next.first; {
	case offset == 0:
	case l == nil || offset >= uint64(len(l.reliable.Front().message.data.Payload)):
		return nil, pipe.ErrProtocol.Errorf("the relay claims %d bytes of a message that has fewer", offset)
	default:
		l.offset = int(offset)
	}
	next.box.wake()
	return lost, nil
}

// Expects reports whether a peer can have received so many messages.
func (c *Channel) Expects(received uint64) bool {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	return c.expects(received)
}

func (c *Channel) expects(received uint64) bool { return c.acked <= received && received <= c.sent() }

func (c *Channel) sent() uint64 { return c.acked + uint64(c.unacked.Len()) }

// Holds reports whether anything of a sender's is waiting or unacknowledged.
func (c *Channel) Holds(sender string) bool {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	return c.find(sender) != nil
}
