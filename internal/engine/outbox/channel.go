package outbox

import (
	"maps"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/util/fifo"
)

// Channel is one pipe's share of an outbox. The outbox's lock guards it.
type Channel struct {
	box *Outbox
	id  uint64

	closed bool
	// A sender has a lane only while it has something queued. Mostly that is one sender, which needs no map.
	first  *lane
	others map[string]*lane

	credit    int
	turns     fifo.Queue[*lane] // lanes with reliable messages, in turn
	scheduled bool              // it is in box.reliable
	backlog   int               // reliable messages in all lanes
	progress  progress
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
}

var lanePool = sync.Pool{New: func() any {
	l := new(lane)
	l.small.lane, l.large.lane, l.large.large = l, l, true
	return l
}}

// Open adds a channel, on which reliable messages wait for credit.
func (o *Outbox) Open(id uint64) *Channel { return &Channel{box: o, id: id} }

// Push queues a message, taking a reference of its own. An unreliable message goes out numbered seq, and must have
// no payer. The bound on reliable messages is their payer's.
func (c *Channel) Push(now time.Time, sender string, m *Message, seq uint64) {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	if c.closed {
		c.box.Drops.Add(drop.PipeClosed)
		return
	}
	m.refs.Add(1)
	switch l := c.laneOf(sender); {
	case m.reliable():
		l.pushReliable(now, m)
	case m.data.Large:
		l.large.push(now, m, seq)
	default:
		l.small.push(now, m, seq)
		c.box.wakeSoon(now)
		return
	}
	c.box.wake()
}

// Send is Push for a client's own data, which it copies.
func (c *Channel) Send(now time.Time, data frame.Data, payer Payer) {
	message := NewMessage(data, payer)
	c.Push(now, "", message, data.Seq)
	message.Release(now)
}

// PushLast queues a control frame that must follow everything the sender has queued. The deadline is as in [ControlBy].
func (c *Channel) PushLast(deadline time.Time, sender string, f frame.Appender) {
	c.box.mu.Lock()
	l, closed := c.find(sender), c.closed
	if l != nil && !closed {
		l.lastFrame = f.Append(nil)
	}
	c.box.mu.Unlock()
	if l == nil && !closed {
		ControlBy(c.box, deadline, f)
	}
}

// Forget discards what the sender has queued, so that its last frame, if any, goes now.
func (c *Channel) Forget(now time.Time, sender string) {
	var discarded []*Message
	c.box.mu.Lock()
	if l := c.find(sender); l != nil {
		discarded = l.discard(discarded)
	}
	c.box.mu.Unlock()
	releaseAll(now, discarded)
}

// Close discards everything queued, last frames included, and whatever is pushed later.
func (c *Channel) Close(now time.Time) {
	var discarded []*Message
	c.box.mu.Lock()
	c.closed = true
	for l := range c.lanes {
		l.lastFrame = nil
		discarded = l.discard(discarded)
	}
	c.box.mu.Unlock()
	releaseAll(now, discarded)
}

// cut returns a message's next part, of up to room bytes, and moves the offset past it.
func (c *Channel) cut(q *queued, offset *int, room int) (part frame.Data, last bool) {
	part = q.message.data
	part.Channel, part.Seq, part.Payload = c.id, q.seq, part.Payload[*offset:]
	if *offset > 0 && c.box.side == Client {
		part.Route = nil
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
func (l *lane) discard(discarded []*Message) []*Message {
	before := len(discarded)
	discarded = l.large.discard(l.small.discard(discarded))
	for l.reliable.Len() > 0 {
		discarded = append(discarded, l.popReliable())
	}
	for range discarded[before:] {
		l.channel.box.Drops.Add(drop.PipeClosed)
	}
	l.detach()
	return discarded
}

func (l *lane) detach() {
	c := l.channel
	if c.first == l {
		c.first = nil
	} else if c.others[l.sender] == l {
		delete(c.others, l.sender)
	}
	if l.lastFrame != nil && c.box.controlHasRoom() {
		c.box.setControl(append(c.box.control, l.lastFrame...))
	}
	l.lastFrame = nil
}

// retireIfIdle recycles a lane that stands in no line.
func (l *lane) retireIfIdle() {
	if l.small.inLine || l.large.inLine || l.inReliable {
		return
	}
	l.detach()
	l.channel, l.sender = nil, ""
	lanePool.Put(l)
}
