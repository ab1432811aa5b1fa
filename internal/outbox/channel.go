package outbox

import (
	"sync"
	"time"

	"github.com/culvert/culvert/internal/drop"
	"github.com/culvert/culvert/internal/fifo"
	"github.com/culvert/culvert/internal/frame"
)

// Channel is one pipe's share of an outbox. The outbox's lock guards it.
type Channel struct {
	box *Outbox
	id  uint64

	closed bool
	lanes  map[string]*lane // by sender; only those with something queued

	credit    int
	turns     fifo.Queue[*lane] // lanes with reliable messages, in turn
	scheduled bool              // it is in box.reliable
	backlog   int               // reliable messages in all lanes
	pace      pace
}

// lane is what one sender has queued on one channel.
type lane struct {
	channel *Channel
	sender  string
	// farewell is a control frame to queue once the lane is empty.
	farewell []byte

	unreliable      fifo.Queue[queued]
	unreliableBytes int
	deficit         int // bytes left of its turn
	inUnreliable    bool

	reliable   fifo.Queue[queued]
	offset     int // payload bytes of the first reliable message that have gone
	inReliable bool
}

var lanePool = sync.Pool{New: func() any { return new(lane) }}

// Open adds a channel, on which reliable messages wait for credit.
func (o *Outbox) Open(id uint64) *Channel { return &Channel{box: o, id: id} }

// Push queues a message, taking a reference of its own. An unreliable message must have no payer.
// The bound on reliable messages is their payer's.
func (c *Channel) Push(now time.Time, sender string, m *Message) {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	if c.closed {
		c.box.Drops.Add(drop.PipeClosed)
		return
	}
	m.refs.Add(1)
	if l := c.laneOf(sender); m.reliable() {
		l.pushReliable(now, m)
	} else {
		l.pushUnreliable(now, m)
	}
	c.box.Wake()
}

// Farewell queues a control frame that must follow everything the sender has queued.
func (c *Channel) Farewell(sender string, f frame.Appender) {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	if !c.closed {
		l := c.laneOf(sender)
		l.farewell = f.Append(nil)
		l.retireIfIdle()
	}
}

// Forget discards what the sender has queued, so that its farewell, if any, goes now.
func (c *Channel) Forget(now time.Time, sender string) {
	var discarded []*Message
	c.box.mu.Lock()
	if l := c.lanes[sender]; l != nil {
		discarded = l.discard(discarded)
	}
	c.box.mu.Unlock()
	releaseAll(now, discarded)
}

// Close discards everything queued, farewells included, and whatever is pushed later.
func (c *Channel) Close(now time.Time) {
	var discarded []*Message
	c.box.mu.Lock()
	c.closed = true
	for _, l := range c.lanes {
		l.farewell = nil
		discarded = l.discard(discarded)
	}
	c.box.mu.Unlock()
	releaseAll(now, discarded)
}

func (c *Channel) laneOf(sender string) *lane {
	l := c.lanes[sender]
	if l == nil {
		if c.lanes == nil {
			c.lanes = make(map[string]*lane)
		}
		l = lanePool.Get().(*lane)
		l.channel, l.sender = c, sender
		c.lanes[sender] = l
	}
	return l
}

// discard empties the lane and detaches it. It stays in line until its turn comes, and is then passed over.
func (l *lane) discard(discarded []*Message) []*Message {
	before := len(discarded)
	for l.unreliable.Len() > 0 {
		discarded = append(discarded, l.popUnreliable())
	}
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
	if c.lanes[l.sender] == l {
		delete(c.lanes, l.sender)
	}
	if l.farewell != nil && c.box.controlHasRoom() {
		c.box.control = append(c.box.control, l.farewell...)
	}
	l.farewell = nil
}

// retireIfIdle recycles a lane that stands in neither line.
func (l *lane) retireIfIdle() {
	if l.inUnreliable || l.inReliable {
		return
	}
	l.detach()
	l.channel, l.sender = nil, ""
	lanePool.Put(l)
}
