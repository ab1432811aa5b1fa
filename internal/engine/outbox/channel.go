package outbox

import (
	"maps"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/util/fifo"
	"github.com/culvert/culvert/pipe"
)

// Channel is one pipe's share of an outbox. The outbox's lock guards it.
type Channel struct {
	box *Outbox
	id  uint64

	closed bool
	// A sender has a lane only while it has something queued. Mostly that is one sender, which needs no map.
	first  *lane
	others map[string]*lane

	credit      int
	turns       fifo.Queue[*lane] // lanes with reliable messages, in turn
	scheduled   bool              // it is in box.reliable
	backlog     int               // reliable messages in all lanes
	queuedBytes int               // their cost
	progress    progress
	// excess are the messages that came while it was [MaxBehind], and whose payers wait until it has made room for them.
	excess      fifo.Queue[*Message]
	excessBytes int

	// These are for a membership that can resume.
	keeps, suspended bool
	unacked          fifo.Queue[*lane] // the lane of each whole message that has gone
	unackedBytes     int
	acked            uint64
	ack              frame.Ack // the one to send, if its channel is not 0
}

// lane is what one sender has queued on one channel.
type lane struct {
	channel *Channel
	sender  string
	// lastFrame is a control frame to queue once the lane is empty.
	lastFrame []byte

	small, large unreliableQueue

	reliable   fifo.Queue[queued]
	offset     int // payload bytes of the first reliable message that have gone
	inReliable bool

	sent       fifo.Queue[queued] // parts that have gone, of messages that have not been acknowledged
	unacked    int                // how often the lane is in its channel's list of those
	unfinished int                // the cost of the parts after the last whole message
}

var lanePool = sync.Pool{New: func() any {
	l := new(lane)
	l.small.lane, l.large.lane, l.large.large = l, l, true
	return l
}}

// Open adds a channel, on which reliable messages wait for credit.
func (o *Outbox) Open(id uint64) *Channel { return &Channel{box: o, id: id} }

// Push queues an unreliable or sequenced message, taking a reference of its own. It goes out numbered seq, and must
// have no payer.
func (c *Channel) Push(now time.Time, sender string, m *Message, seq uint64) {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	if c.closed {
		c.box.Drops.Add(drop.PipeClosed)
		return
	}
	m.refs.Add(1)
	if l := c.laneOf(sender); m.data.Large {
		l.large.push(now, m, seq)
		c.box.wake()
	} else {
		l.small.push(now, m, seq)
		c.box.wakeSoon(now)
	}
}

// Send queues a copy of a client's own data.
func (c *Channel) Send(now time.Time, data frame.Data, payer Payer) {
	c.SendAndKeep(now, data, payer).Release(now)
}

// SendAndKeep is Send that leaves the caller a reference to the copy.
func (c *Channel) SendAndKeep(now time.Time, data frame.Data, payer Payer) *Message {
	message := NewMessage(data, payer)
	if data.Delivery != pipe.Reliable {
		c.Push(now, "", message, data.Seq)
		return message
	}
	c.PushReliable(now, "", message, data.Seq, false)
	message.Pushed(now, true)
	return message
}

// PushLast queues a control frame that must follow everything the sender has queued. The deadline is as in [ControlBy].
func (c *Channel) PushLast(deadline time.Time, sender string, f frame.Appender) {
	c.box.mu.Lock()
	l, wanted := c.find(sender), !c.closed && !c.suspended
	if l != nil && wanted {
		l.lastFrame = f.Append(nil)
		l.retireIfIdle()
	}
	c.box.mu.Unlock()
	if l == nil && wanted {
		ControlBy(c.box, deadline, f)
	}
}

// Forget discards what the sender has queued, so that its last frame, if any, goes now. It reports whether that
// included reliable data.
func (c *Channel) Forget(now time.Time, sender string) (lost bool) {
	var d discarded
	c.box.mu.Lock()
	if l := c.find(sender); l != nil {
		lost = l.reliable.Len() > 0
		l.discard(&d)
		d.messages, d.due = c.makeRoom(d.messages, d.due)
	}
	c.box.mu.Unlock()
	d.release(now)
	return lost
}

// Close discards everything queued, last frames included, and whatever is pushed later.
func (c *Channel) Close(now time.Time) {
	var d discarded
	c.box.mu.Lock()
	c.closed = true
	for l := range c.lanes {
		l.lastFrame = nil
		l.discard(&d)
	}
	d.messages, d.due = c.makeRoom(d.messages, d.due)
	c.box.mu.Unlock()
	d.release(now)
}

// discarded is what is left to do once an outbox is unlocked.
type discarded struct {
	messages []*Message
	due      []refund
}

func (d *discarded) release(now time.Time) {
	pay(now, d.due)
	releaseAll(now, d.messages)
}

// cut returns a message's next part, of up to room bytes, and moves the offset past it.
func (c *Channel) cut(q *queued, offset *int, room int) (part frame.Data, last bool) {
	part = q.message.data
	part.Channel, part.Seq, part.Payload = c.id, q.seq, part.Payload[*offset:]
	if *offset > 0 && c.box.side == Client {
		part.Route = nil
	} else if c.keeps && q.message.senderID != nil {
		part.Route = q.message.senderID
	}
	if room = min(room, frame.MaxPartSize); len(part.Payload) <= room {
		return part, true
	}
	part.Payload, part.More = part.Payload[:room], true
	*offset += room
	return part, false
}

func (c *Channel) lanes(yield func(*lane) bool) {
	if c.first == nil || yield(c.first) {
		maps.Values(c.others)(yield)
	}
}

func (c *Channel) find(sender string) *lane {
	if c.first != nil && c.first.sender == sender {
		return c.first
	}
	return c.others[sender]
}

func (c *Channel) laneOf(sender string) *lane {
	l := c.find(sender)
	if l != nil {
		return l
	}
	l = lanePool.Get().(*lane)
	switch l.channel, l.sender = c, sender; {
	case c.first == nil:
		c.first = l
	case c.others == nil:
		c.others = map[string]*lane{sender: l}
	default:
		c.others[sender] = l
	}
	return l
}

// discard empties the lane and detaches it. It stays in line until its turn comes, and is then passed over.
func (l *lane) discard(d *discarded) {
	before := len(d.messages)
	d.messages = l.large.discard(l.small.discard(d.messages))
	for l.reliable.Len() > 0 {
		q := l.popReliable()
		d.messages, d.due = append(d.messages, q.message), q.settle(d.due)
	}
	for range d.messages[before:] {
		l.channel.box.Drops.Add(drop.PipeClosed)
	}
	for l.sent.Len() > 0 {
		m := l.sent.Pop().message
		d.messages = append(d.messages, m)
		l.channel.unackedBytes -= m.data.Cost()
	}
	l.channel.unackedBytes, l.unfinished = l.channel.unackedBytes+l.unfinished, 0
	l.detach()
}

func (l *lane) detach() {
	c := l.channel
	if c.first == l {
		c.first = nil
	} else if c.others[l.sender] == l {
		delete(c.others, l.sender)
	}
	if l.lastFrame != nil && !c.suspended && c.box.controlHasRoom() {
		c.box.setControl(append(c.box.control, l.lastFrame...))
	}
	l.lastFrame = nil
}

// retireIfIdle recycles a lane that stands in no line.
func (l *lane) retireIfIdle() {
	if l.small.inLine || l.large.inLine || l.inReliable || l.unacked > 0 || l.unfinished > 0 && l.lastFrame == nil {
		return
	}
	for l.unfinished = 0; l.sent.Len() > 0; {
		l.sent.Pop().message.Release(time.Time{}) // its sender has left, and a part that has gone is owed nothing
	}
	l.detach()
	l.channel, l.sender = nil, ""
	lanePool.Put(l)
}
