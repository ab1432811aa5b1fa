package outbox

import (
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/limit/memory"
)

const (
	// minPart keeps a trickle of budget or credit from cutting a message into crumbs.
	minPart = 1024
	// maxCredit keeps the sum of a peer's grants from overflowing.
	maxCredit = 1 << 29
	// MaxBehind is how much reliable data may wait for a peer, or for its acknowledgement, before it paces the senders.
	MaxBehind = 4 << 20
)

// Grant adds to the credit for reliable messages.
func (c *Channel) Grant(bytes uint64) {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	c.credit = addCredit(c.credit, bytes)
	if c.schedule() {
		c.box.wake()
	}
}

func addCredit(credit int, bytes uint64) int {
	return min(credit+int(min(bytes, maxCredit)), maxCredit)
}

func (c *Channel) hasCredit() bool {
	return c.credit >= frame.PartOverhead+minPart && c.unackedBytes < MaxBehind && !c.suspended
}

func (c *Channel) schedule() bool {
	if c.scheduled || c.turns.Len() == 0 || !c.hasCredit() {
		return false
	}
	c.scheduled = true
	c.box.reliable.Push(c)
	return true
}

// PushReliable queues a message numbered seq, taking a reference of its own. It reports whether the channel is
// [MaxBehind]. If it is, the payer's refund waits until it has room for the message, and if it paces, until it takes it.
func (c *Channel) PushReliable(now time.Time, sender string, m *Message, seq uint64, paces bool) (behind bool) {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	if c.closed {
		c.box.Drops.Add(drop.PipeClosed)
		return false
	}
	m.refs.Add(1)
	if paces {
		m.waits.Add(1)
	}
	if behind = c.behind(); behind && c.box.side == Relay {
		m.refs.Add(1)
		m.waits.Add(1)
		c.excess.Push(m)
		c.excessBytes += m.data.Cost()
	}
	c.laneOf(sender).pushReliable(now, queued{message: m, at: now, seq: seq, paces: paces})
	if c.scheduled {
		c.box.wake()
	}
	return behind
}

func (c *Channel) behind() bool { return c.queuedBytes+c.unackedBytes >= MaxBehind }

// makeRoom ends the wait of the excess messages that now fit. Their senders so go at the peer's rate. Waiting until the
// peer took those very messages would silence them for as long as it needs for the whole backlog.
func (c *Channel) makeRoom(done []*Message, due []refund) ([]*Message, []refund) {
	for c.excess.Len() > 0 && c.queuedBytes+c.unackedBytes-c.excessBytes < MaxBehind {
		m := c.excess.Pop()
		c.excessBytes -= m.data.Cost()
		done, due = append(done, m), m.settle(due, 1, false)
	}
	return done, due
}

// Disown swaps the reliable messages that a sender has here for copies on another account. They still go, but the sender's
// credit and acknowledgements no longer wait for this channel.
func (c *Channel) Disown(now time.Time, sender string, account *memory.Account) {
	var d discarded
	copies := map[*Message]*Message{}
	swap := func(q *queued) {
		if m := q.message; m.payer != nil {
			d.messages, d.due = append(d.messages, m), q.settle(d.due)
			q.message = NewMessage(m.data, nil)
			q.message.SetSenderID(m.senderID)
			q.message.Charge(m.queuedAt, account, 1)
			copies[m] = q.message
		}
	}
	c.box.mu.Lock()
	if l := c.find(sender); l != nil {
		for i := range l.sent.Len() {
			swap(l.sent.At(i))
		}
		for i := range l.reliable.Len() {
			swap(l.reliable.At(i))
		}
	}
	for i := 0; len(copies) > 0 && i < c.excess.Len(); i++ {
		if m := *c.excess.At(i); copies[m] != nil {
			d.messages, d.due = append(d.messages, m), m.settle(d.due, 1, false)
			*c.excess.At(i) = copies[m]
			copies[m].refs.Add(1)
		}
	}
	c.box.mu.Unlock()
	d.release(now)
}

// Behind reports whether the channel is [MaxBehind], and the cost of all the reliable data that it has sent.
func (c *Channel) Behind() (behind bool, sent uint64) {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	return c.behind(), c.progress.total
}

// Backlog is the cost of the reliable data that waits for the peer, or for its acknowledgement.
func (c *Channel) Backlog() int {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	return c.queuedBytes + c.unackedBytes
}

func (l *lane) pushReliable(now time.Time, q queued) {
	c := l.channel
	if c.backlog++; c.backlog == 1 {
		c.progress = progress{since: now, boxTaken: c.box.taken, total: c.progress.total}
	}
	c.queuedBytes += q.message.data.Cost()
	if l.reliable.Push(q); !l.inReliable {
		l.inReliable = true
		c.turns.Push(l)
	}
	c.schedule()
}

func (l *lane) popReliable() queued {
	q := l.reliable.Pop()
	l.offset = 0
	l.channel.backlog--
	l.channel.queuedBytes -= q.message.data.Cost()
	return q
}

// settle follows the taking or discarding of a reliable message.
func (q *queued) settle(due []refund) []refund {
	var waits int32
	if q.paces {
		waits, q.paces = 1, false
	}
	return q.message.settle(due, waits, true)
}

// takeReliable gives each channel one frame in turn, and within a channel each sender.
func (o *Outbox) takeReliable(now time.Time, budget int, b *Batch) {
	for o.reliable.Len() > 0 && b.Taken.Reliable < budget {
		c := o.reliable.Pop()
		if c.suspended {
			continue
		}
		l := c.turns.Pop()
		if l.reliable.Len() > 0 {
			l.takePart(now, max(budget-b.Taken.Reliable, minPart), b)
		}
		if l.inReliable = l.reliable.Len() > 0; l.inReliable {
			c.turns.Push(l)
		} else {
			l.retireIfIdle()
		}
		c.scheduled = false
		c.schedule()
	}
}

func (l *lane) takePart(now time.Time, room int, b *Batch) {
	c := l.channel
	part, last := c.cut(l.reliable.Front(), &l.offset, min(room, c.credit-frame.PartOverhead))
	if last {
		q := l.popReliable()
		c.box.stats.noteSent(now, q)
		if b.due = q.settle(b.due); c.keeps {
			l.keep(q)
		} else {
			b.finished = append(b.finished, q.message)
		}
		b.finished, b.due = c.makeRoom(b.finished, b.due)
	}
	before := len(b.Stream)
	b.Stream = part.Append(b.Stream)
	b.Taken.Reliable += len(b.Stream) - before
	c.credit -= part.Cost()
	c.progress.own += uint64(part.Cost())
	c.progress.total += uint64(part.Cost())
}

// progress is how much a channel has drained since its backlog began, or since it last drained enough.
type progress struct {
	since    time.Time
	total    uint64 // since the channel began
	drained  uint64
	own      uint64 // the channel's bytes since the last look
	boxTaken uint64 // box.taken at the last look
}

// Lag is how long the channel has had a reliable backlog without draining quota bytes. Call it regularly.
//
// While the peer grants credit, everything the connection carries counts as drained. So a peer on a slow
// link that is kept busy by other pipes, or by unreliable data, does not lag.
func (c *Channel) Lag(now time.Time, quota uint64) time.Duration {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	p := &c.progress
	if c.hasCredit() {
		p.own = max(p.own, c.box.taken-p.boxTaken)
	}
	p.drained += p.own
	p.own, p.boxTaken = 0, c.box.taken
	if c.backlog == 0 || p.drained >= quota {
		p.since, p.drained = now, 0
	}
	return now.Sub(p.since)
}
