// Package outbox holds what waits to leave on one connection, and decides what goes next. The relay and the
// SDK both use it. It has no socket, goroutine or clock.
//
// The order of service is control, then unreliable and sequenced, then reliable, then streams. Every sender in
// every pipe has a lane of its own, and lanes take turns, as do streams, so no backlog holds up another.
package outbox

import (
	"sync"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/util/fifo"
	"github.com/culvert/culvert/pipe"
)

const (
	// maxControl holds the roster of a full pipe with the longest metadata. A peer that leaves more unread is not reading.
	maxControl = 2 << 20
	// idleControl is the most control buffer that an idle connection keeps.
	idleControl = 512
	// maxHeld is as many control frames as are worth waiting for.
	maxHeld = 16 << 10
)

// Side says which end of the connection an outbox is on.
type Side bool

// A relay names the sender on every part of a message. A client names the recipients on the first only.
const (
	Relay  Side = true
	Client Side = false
)

// Outbox is safe for concurrent use. One writer calls Take.
type Outbox struct {
	mu         sync.Mutex
	side       Side
	overflowed bool
	gathering  bool                         // the writer has been woken for a one-packet unreliable message, or will be
	diverted   Waker                        // the writer of those, if they have their own
	taken      uint64                       // data bytes handed to the writer
	light      fifo.Queue[*unreliableQueue] // unreliable messages of senders that are on their first turn
	heavy      fifo.Queue[*unreliableQueue] // of those that needed more, and large ones
	large      fifo.Queue[*unreliableQueue] // large ones instead, while the others are diverted
	reliable   fifo.Queue[*Channel]         // channels with reliable messages and credit, in turn
	streams    fifo.Queue[*Stream]          // those with something that can go, in turn
	sharers    []*Stream
	sharersDue time.Time // when the first of their waits ends
	writer     Writer
	wakeAt     time.Time // when the writer will be woken for frames that can wait
	acksDue    time.Time
	control    []byte
	acks       []*Channel // those with an Ack to send
	account    *memory.Account
	stats      Stats

	// Drops counts every message discarded on this connection.
	Drops drop.Counter
}

// Writer is told when Take may have something new. Its methods are called with the outbox locked, and must not block.
type Writer interface {
	Waker
	// WakeSoon is for a one-packet unreliable message, which may wait a moment to share its packet with others.
	WakeSoon(now time.Time)
	// WakeAt is for frames that can wait until then. It replaces any earlier call.
	WakeAt(at time.Time)
}

// Waker is a writer that never waits.
type Waker interface{ Wake() }

// New returns an empty outbox, with no writer yet.
func New(side Side) *Outbox { return &Outbox{side: side} }

// SetWriter names the writer, and wakes it.
func (o *Outbox) SetWriter(writer Writer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writer = writer
	o.wake()
}

// Wake wakes the writer.
func (o *Outbox) Wake() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.wake()
}

// wake and wakeSoon need the lock.
func (o *Outbox) wake() {
	if o.writer != nil {
		o.writer.Wake()
	}
}

func (o *Outbox) wakeSoon(now time.Time) {
	switch {
	case o.gathering:
	case o.diverted != nil:
		o.diverted.Wake()
	case o.writer != nil:
		o.writer.WakeSoon(now)
	}
	o.gathering = true
}

// ControlBytes is how much of control frames is waiting.
func (o *Outbox) ControlBytes() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.control)
}

// Control queues a control frame. It is generic so that the frame stays off the heap.
func Control[F frame.Appender](o *Outbox, f F) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stats.noteControl(f)
	if o.controlHasRoom() {
		o.setControl(f.Append(o.control))
	}
}

// ControlBy is Control for a frame that may wait for others to share its packet, until a deadline. It leaves sooner if
// anything else does, or if there is no deadline.
func ControlBy[F frame.Appender](o *Outbox, deadline time.Time, f F) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !deadline.IsZero() && !o.overflowed && len(o.control) < maxHeld {
		o.wakeBy(deadline)
	} else if !o.controlHasRoom() {
		return
	}
	o.setControl(f.Append(o.control))
}

func (o *Outbox) wakeBy(deadline time.Time) {
	if o.writer != nil && (o.wakeAt.IsZero() || deadline.Before(o.wakeAt)) {
		o.wakeAt = deadline
		o.writer.WakeAt(deadline)
	}
}

// controlHasRoom also wakes the writer. Once a control frame has been lost none may follow it.
func (o *Outbox) controlHasRoom() bool {
	o.overflowed = o.overflowed || len(o.control) > maxControl
	o.wake()
	return !o.overflowed
}

// Err is not nil once control frames have been lost, after which the connection must close.
func (o *Outbox) Err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.overflowed {
		return pipe.ErrSlowReceiver.Errorf("too many control frames were left unread")
	}
	return nil
}

// Budget is how many bytes of each kind the link has room for. Take may pass it by one small frame.
type Budget struct {
	Unreliable, Reliable int
	// Light, if larger, stands in for Unreliable for senders that have no backlog. So voice passes a flood.
	Light int
	// Bulk is for streams.
	Bulk int
}

// Batch is what one Take yields. It can be reused.
type Batch struct {
	// UseDatagrams, set by the caller, puts unreliable frames in Datagrams instead of Stream.
	UseDatagrams      bool
	Stream, Datagrams []byte
	// Taken is how much of the budget was used.
	Taken Budget

	// BulkWaits and these say what only the budget held back.
	BulkWaits, lightWaits, heavyWaits, reliableWaits bool
	finished                                         []*Message
	due                                              []refund
}

// Left reports whether the budget held any message back, and whether the next budget has room for one.
func (b *Batch) Left(next Budget) (waits, fits bool) {
	return b.lightWaits || b.heavyWaits || b.reliableWaits,
		b.lightWaits && next.light() > 0 || b.heavyWaits && next.Unreliable > 0 || b.reliableWaits && next.Reliable > 0
}

func (b Budget) light() int { return max(b.Light, b.Unreliable) }

// Take refills the batch with all control frames, and as much data as the budget allows.
func (o *Outbox) Take(now time.Time, budget Budget, b *Batch) {
	o.mu.Lock()
	b.Stream, b.Datagrams, b.Taken = append(b.Stream[:0], o.control...), b.Datagrams[:0], Budget{}
	if o.control = o.control[:0]; cap(o.control) > idleControl {
		o.setControl(nil)
	}
	if b.lightWaits, b.heavyWaits = false, false; !now.Before(o.wakeAt) {
		o.wakeAt = time.Time{}
	}
	if !o.overflowed {
		o.takeAcks(now, b) // after any news of a member whom they do not count
		if o.diverted == nil {
			o.takeSmall(now, budget, b)
		} else {
			o.takeUnreliable(now, &o.large, budget.Unreliable, b)
			b.heavyWaits = o.large.Len() > 0
		}
		o.takeReliable(now, budget.Reliable, b)
		o.takeStreams(now, budget.Bulk, b)
	}
	b.BulkWaits, b.reliableWaits = o.streams.Len() > 0, o.reliable.Len() > 0
	o.unlockAndRelease(now, b)
}

// Divert leaves one-packet unreliable messages to a writer of their own, which calls TakeDiverted. Nil undoes that.
func (o *Outbox) Divert(writer Waker) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.diverted, o.gathering = writer, false
	for _, line := range []*fifo.Queue[*unreliableQueue]{&o.heavy, &o.large} {
		for range line.Len() {
			q := line.Pop()
			o.lineOf(q).Push(q)
		}
	}
	if o.light.Len()+o.heavy.Len() > 0 {
		o.wake()
	}
}

// TakeDiverted refills the batch's Datagrams with as many of those messages as the budget allows.
func (o *Outbox) TakeDiverted(now time.Time, budget Budget, b *Batch) {
	o.mu.Lock()
	*b = Batch{UseDatagrams: true, Datagrams: b.Datagrams[:0], Stream: b.Stream[:0], finished: b.finished, due: b.due}
	if o.diverted != nil && !o.overflowed {
		o.takeSmall(now, budget, b)
	}
	o.unlockAndRelease(now, b)
}

func (o *Outbox) takeSmall(now time.Time, budget Budget, b *Batch) {
	o.gathering = false
	o.takeUnreliable(now, &o.light, budget.light(), b)
	o.takeUnreliable(now, &o.heavy, budget.Unreliable, b)
	b.lightWaits, b.heavyWaits = o.light.Len() > 0, o.heavy.Len() > 0
}

func (o *Outbox) unlockAndRelease(now time.Time, b *Batch) {
	o.taken += uint64(b.Taken.Unreliable + b.Taken.Reliable)
	o.mu.Unlock()

	// A refund may queue credit in any outbox, this one included.
	pay(now, b.due)
	releaseAll(now, b.finished)
	b.finished, b.due = b.finished[:0], b.due[:0]
}
