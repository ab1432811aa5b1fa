package outbox

import (
	"time"

	"github.com/culvert/culvert/internal/drop"
	"github.com/culvert/culvert/internal/fifo"
	"github.com/culvert/culvert/internal/frame"
)

const (
	// MaxUnreliableWait is how long an unreliable message may wait for the link: about a jitter buffer's worth.
	MaxUnreliableWait = 100 * time.Millisecond
	// unreliableRoom is shared evenly by the lanes that have something queued.
	unreliableRoom = 512 << 10
	// turnSize is what a lane may send in one turn. Counting bytes, not messages, lets many small voice frames
	// pass for each large message of another sender.
	turnSize = frame.MaxDatagramFill
)

type queued struct {
	message *Message
	at      time.Time
}

func (l *lane) pushUnreliable(now time.Time, m *Message) {
	o := l.channel.box
	if !l.inUnreliable {
		l.inUnreliable, l.deficit = true, turnSize
		o.light.Push(l)
	}
	l.dropStale(now)
	share := unreliableRoom / (o.light.Len() + o.heavy.Len())
	for l.unreliable.Len() > 0 && l.unreliableBytes+m.data.Cost() > share {
		l.dropOldest(now, drop.Backlog)
	}
	l.unreliable.Push(queued{m, now})
	l.unreliableBytes += m.data.Cost()
}

func (l *lane) popUnreliable() *Message {
	m := l.unreliable.Pop().message
	l.unreliableBytes -= m.data.Cost()
	return m
}

func (l *lane) dropStale(now time.Time) {
	for l.unreliable.Len() > 0 && now.Sub(l.unreliable.Front().at) > MaxUnreliableWait {
		l.dropOldest(now, drop.Stale)
	}
}

// dropOldest may release under the lock, because unreliable messages have no payer.
func (l *lane) dropOldest(now time.Time, reason drop.Reason) {
	l.popUnreliable().Release(now)
	l.channel.box.Drops.Add(reason)
}

// takeUnreliable serves a line of lanes by deficit round robin, with new lanes apart as in fq_codel.
func (o *Outbox) takeUnreliable(now time.Time, line *fifo.Queue[*lane], budget int, b *Batch) {
	out := &b.Stream
	if b.UseDatagrams {
		out = &b.Datagrams
	}
	for line.Len() > 0 {
		l := *line.Front()
		l.dropStale(now)
		switch {
		case l.unreliable.Len() == 0:
			line.Pop()
			l.inUnreliable = false
			l.retireIfIdle()
		case l.deficit <= 0:
			l.deficit += turnSize
			o.heavy.Push(line.Pop())
		case b.Taken.Unreliable >= budget:
			return
		default:
			o.stats.noteSent(now, *l.unreliable.Front())
			m := l.popUnreliable()
			data := m.data
			data.Channel = l.channel.id
			before := len(*out)
			*out = data.Append(*out)
			l.deficit -= len(*out) - before
			b.Taken.Unreliable += len(*out) - before
			b.finished = append(b.finished, m)
		}
	}
}
