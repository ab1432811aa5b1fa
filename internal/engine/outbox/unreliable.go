package outbox

import (
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/util/fifo"
)

const (
	// MaxUnreliableWait is how long a one-packet message may wait for the link: about a jitter buffer's worth.
	MaxUnreliableWait = 100 * time.Millisecond
	// A large message may wait behind a keyframe. Once begun it is finished, unless that takes absurdly long, so
	// that a full link loses whole messages and not a piece of each.
	maxLargeWait = 200 * time.Millisecond
	maxLargeAge  = 2 * time.Second

	// Each room is shared evenly by the queues that have something in them.
	smallRoom = 512 << 10
	largeRoom = 4 << 20
	// turnSize is what a queue may send in one turn. Counting bytes, not messages, lets many small voice frames
	// pass for each large message of another sender.
	turnSize = frame.MaxDatagramFill
)

type queued struct {
	message *Message
	at      time.Time
	seq     uint64
	paces   bool // the payer's refund waits until this is taken
}

// unreliableQueue is a lane's unreliable and sequenced messages of one kind: those that fit a packet, or those that
// go in the ordered stream, where the transport repairs them. So a member's voice passes its own video.
type unreliableQueue struct {
	lane    *lane
	large   bool
	waiting fifo.Queue[queued]
	bytes   int
	begun   queued // the message that is going out in parts, if any
	offset  int
	deficit int // bytes left of its turn
	inLine  bool
}

func (q *unreliableQueue) push(now time.Time, m *Message, seq uint64) {
	o := q.lane.channel.box
	line, room := &o.light, smallRoom
	if q.large {
		line, room = o.lineOf(q), largeRoom
	}
	if !q.inLine {
		q.inLine, q.deficit = true, turnSize
		line.Push(q)
	}
	q.dropStale(now)
	for share := room / (o.light.Len() + o.heavy.Len() + o.large.Len()); q.waiting.Len() > 0 && q.bytes+m.data.Cost() > share; {
		q.drop(now, q.pop(), drop.Backlog)
	}
	q.waiting.Push(queued{message: m, at: now, seq: seq})
	q.bytes += m.data.Cost()
}

func (q *unreliableQueue) pop() queued {
	oldest := q.waiting.Pop()
	q.bytes -= oldest.message.data.Cost()
	return oldest
}

func (q *unreliableQueue) dropStale(now time.Time) {
	limit := MaxUnreliableWait
	if q.large {
		limit = maxLargeWait
	}
	for q.waiting.Len() > 0 && now.Sub(q.waiting.Front().at) > limit {
		q.drop(now, q.pop(), drop.Stale)
	}
	if q.begun.message != nil && now.Sub(q.begun.at) > maxLargeAge {
		q.drop(now, q.begun, drop.Stale)
		q.begun = queued{}
	}
}

// drop may release under the lock, because unreliable messages have no payer.
func (q *unreliableQueue) drop(now time.Time, victim queued, reason drop.Reason) {
	victim.message.Release(now)
	q.lane.channel.box.Drops.Add(reason)
}

func (q *unreliableQueue) discard(discarded []*Message) []*Message {
	if q.begun.message != nil {
		discarded, q.begun = append(discarded, q.begun.message), queued{}
	}
	for q.waiting.Len() > 0 {
		discarded = append(discarded, q.pop().message)
	}
	return discarded
}

// lineOf is where a queue waits after its first turn.
func (o *Outbox) lineOf(q *unreliableQueue) *fifo.Queue[*unreliableQueue] {
	if q.large && o.diverted != nil {
		return &o.large
	}
	return &o.heavy
}

// takeUnreliable serves a line by deficit round robin, with new queues in a line apart as in fq_codel.
func (o *Outbox) takeUnreliable(now time.Time, line *fifo.Queue[*unreliableQueue], budget int, b *Batch) {
	for line.Len() > 0 {
		q := *line.Front()
		q.dropStale(now)
		switch {
		case q.waiting.Len() == 0 && q.begun.message == nil:
			line.Pop()
			q.inLine = false
			q.lane.retireIfIdle()
		case q.deficit <= 0:
			q.deficit += turnSize
			o.lineOf(q).Push(line.Pop())
		case b.Taken.Unreliable >= budget:
			return
		default:
			size := q.takeFrame(now, budget-b.Taken.Unreliable, b)
			q.deficit -= size
			b.Taken.Unreliable += size
		}
	}
}

// takeFrame returns the size of the frame.
func (q *unreliableQueue) takeFrame(now time.Time, room int, b *Batch) int {
	if q.begun.message == nil {
		q.begun, q.offset = q.pop(), 0
	}
	c, out := q.lane.channel, &b.Stream
	if b.UseDatagrams && !q.large {
		out = &b.Datagrams
	}
	part, last := c.cut(&q.begun, &q.offset, max(room, minPart))
	if part.Large = q.large; last {
		c.box.stats.noteSent(now, q.begun)
		b.finished, q.begun = append(b.finished, q.begun.message), queued{}
	}
	before := len(*out)
	*out = part.Append(*out)
	return len(*out) - before
}
