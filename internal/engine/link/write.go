package link

import (
	"sync"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// Batches are borrowed for each burst of writing, so an idle connection holds none.
var batches = sync.Pool{New: func() any { return new(outbox.Batch) }}

// write is the only goroutine that writes. It takes all that is waiting at once.
func (l *Link) write() {
	l.nextBurst = time.AfterFunc(time.Hour, l.box.Wake)
	l.nextBurst.Stop()
	defer l.nextBurst.Stop()
	for {
		<-l.box.Ready()
		batch := batches.Get().(*outbox.Batch)
		batch.UseDatagrams = l.datagrams != nil
		done := l.writeWaiting(batch)
		batches.Put(batch)
		if done {
			return
		}
	}
}

func (l *Link) writeWaiting(batch *outbox.Batch) (done bool) {
	for more := true; more; {
		if cause := l.cause.Load(); cause != nil {
			l.writeClose(cause, batch)
			return true
		}
		more = l.fill(time.Now(), batch)
		if err := l.send(batch); err != nil {
			l.failWrite(err)
			return true
		}
	}
	return false
}

// fill builds the next batch, and reports whether another can follow at once.
func (l *Link) fill(now time.Time, batch *outbox.Batch) (more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.box.Take(now, l.flight.budget(now), batch)
	l.flight.wrote(now, batch.Taken)

	next := l.flight.budget(now)
	waits, more := batch.Left(next)
	switch {
	case !batch.BulkWaits:
	case next.Bulk > 0:
		more = true
	case l.flight.bulkOpen():
		l.nextBurst.Reset(l.flight.pacer.nextAt.Sub(now))
	default:
		waits = true
	}
	l.blocked = waits && !more

	if l.pong.ID != 0 {
		batch.Stream = l.pong.Append(batch.Stream)
		l.pong.ID = 0
	}
	if l.beat || l.flight.wantsMark(now, l.blocked) {
		if id, ok := l.flight.mark(now); ok {
			batch.Stream = frame.Ping{ID: id, Padded: l.beat}.Append(batch.Stream)
		}
		l.beat = false
		more = more || l.blocked && batch.BulkWaits && l.flight.bulkOpen() // the ping has ended a pause
	}
	return more
}

// send writes the datagrams first, so that a ping at the end of the stream's bytes marks them too.
func (l *Link) send(batch *outbox.Batch) error {
	l.bytesOut.Add(uint64(len(batch.Datagrams) + len(batch.Stream)))
	if l.BeatInDatagrams && l.datagrams != nil && time.Since(l.datagramAt) >= l.heartbeat*3/4 {
		l.datagramAt = time.Now()
		if err := l.datagrams.SendDatagram(nil); err != nil {
			return err
		}
	}
	for rest := batch.Datagrams; len(rest) > 0; {
		size := datagramSize(rest)
		if err := l.datagrams.SendDatagram(rest[:size]); err != nil {
			return err
		}
		rest = rest[size:]
	}
	if len(batch.Stream) == 0 {
		return nil
	}
	_, err := l.conn.Write(batch.Stream)
	return err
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

// failWrite gives the reader a moment first: a peer that hung up may have said why.
func (l *Link) failWrite(err error) {
	timer := time.NewTimer(linger)
	defer timer.Stop()
	select {
	case <-l.closing:
	case <-timer.C:
		l.fail(err)
	}
}

func (l *Link) writeClose(cause *pipe.Error, batch *outbox.Batch) {
	if cause.Remote || cause.Reason == pipe.ErrConnectionLost {
		return
	}
	l.box.Take(time.Now(), outbox.Budget{}, batch)
	_, _ = l.conn.Write(frame.Close{Cause: cause}.Append(batch.Stream)) // a peer that misses it sees a lost connection
}
