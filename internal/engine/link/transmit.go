package link

import (
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/deadline"
	"github.com/culvert/culvert/pipe"
)

// Batch is what to write next: first the datagrams, so that a ping at the end of the stream's bytes marks them too.
// It can be reused.
type Batch struct {
	outbox.Batch
	beat bool // an empty datagram goes first
}

// Packets yields the datagrams, each with as many frames as fit.
func (b *Batch) Packets(yield func([]byte) bool) {
	if b.beat && !yield(nil) {
		return
	}
	for frames := b.Datagrams; len(frames) > 0; {
		size := datagramSize(frames)
		if !yield(frames[:size]) {
			return
		}
		frames = frames[size:]
	}
}

// datagramSize is the length of as many leading frames as fit one datagram.
func datagramSize(frames []byte) int {
	size := 0
	for size < len(frames) {
		_, rest, _ := frame.Next(frames[size:]) // the outbox wrote them
		end := len(frames) - len(rest)
		if size > 0 && end > frame.MaxDatagramFill {
			break
		}
		size = end
	}
	return size
}

// Transmit refills the batch with all that may go now, and reports whether another can follow at once.
func (l *Link) Transmit(now time.Time, batch *Batch) (more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch.Stream, batch.Datagrams, batch.beat = batch.Stream[:0], batch.Datagrams[:0], false
	batch.UseDatagrams = l.config.Datagrams
	switch cause := l.Cause(); {
	case l.writesOver:
	case cause == nil:
		if l.config.BeatInDatagrams && l.config.Datagrams && now.Sub(l.datagramAt) >= l.config.Heartbeat*3/4 {
			l.datagramAt, batch.beat = now, true
		}
		return l.fill(now, batch)
	case !cause.Remote && cause.Reason != pipe.ErrConnectionLost:
		l.config.Outbox.Take(now, outbox.Budget{}, &batch.Batch)
		batch.Stream, l.writesOver = frame.Close{Cause: cause}.Append(batch.Stream), true
	}
	return false
}

func (l *Link) fill(now time.Time, batch *Batch) (more bool) {
	l.config.Outbox.Take(now, l.flight.budget(now), &batch.Batch)
	l.flight.wrote(now, batch.Taken)
	if len(batch.Stream)+len(batch.Datagrams) > 0 {
		l.StayActive(now)
		l.wroteAt.Store(l.stamp(now))
		l.path.Load().wakeStream(now)
	}

	next := l.flight.budget(now)
	waits, more := batch.Left(next)
	switch {
	case !batch.BulkWaits:
	case next.Bulk > 0:
		more = true
	case l.flight.bulkOpen():
		l.wakeAt = deadline.Earlier(l.wakeAt, l.flight.pacer.nextAt)
	default:
		waits = true
	}
	l.blocked = waits && !more

	if l.pong.ID != 0 {
		batch.Stream = l.pong.Append(batch.Stream)
		l.pong.ID = 0
	}
	// A heartbeat that is half due goes with reliable data, which shows a dead relay sooner.
	if l.beat || l.flight.wantsMark(now, l.blocked) || batch.Taken.Reliable > 0 && now.Sub(l.flight.last.at) >= l.config.Heartbeat/2 {
		if id, ok := l.flight.mark(now); ok {
			batch.Stream = frame.Ping{ID: id, Padded: l.beat}.Append(batch.Stream)
			l.asked(now)
		}
		l.beat = false
		more = more || l.blocked && batch.BulkWaits && l.flight.bulkOpen() // the ping has ended a pause
	}
	return more
}
