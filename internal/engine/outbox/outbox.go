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
	// maxControl holds the rosters of several full pipes. A peer that leaves more unread is not reading.
	maxControl = 1 << 20
	// idleControl is the most control buffer that an idle connection keeps.
	idleControl = 512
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
	// Drops counts every message discarded on this connection.
	Drops drop.Counter

	side Side

	mu         sync.Mutex
	writer     Writer
	control    []byte
	account    *memory.Account
	overflowed bool
	gathering  bool                         // the writer has been woken for such a message, or will be
	light      fifo.Queue[*unreliableQueue] // unreliable messages of senders that are on their first turn
	heavy      fifo.Queue[*unreliableQueue] // of those that needed more, and large ones
	reliable   fifo.Queue[*Channel]         // channels with reliable messages and credit, in turn
	streams    fifo.Queue[*Stream]          // those with something that can go, in turn
	taken      uint64                       // data bytes handed to the writer
	stats      Stats
}

// Writer is told when Take may have something new. Its methods are called with the outbox locked, and must not block.
type Writer interface {
	Wake()
	// WakeSoon is for a one-packet unreliable message, which may wait a moment to share its packet with others.
	WakeSoon(now time.Time)
}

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
	if !o.gathering && o.writer != nil {
		o.writer.WakeSoon(now)
	}
	o.gathering = true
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
	o.gathering = false
	b.Stream, b.Datagrams, b.Taken = append(b.Stream[:0], o.control...), b.Datagrams[:0], Budget{}
	if o.control = o.control[:0]; cap(o.control) > idleControl {
		o.setControl(nil)
	}
	if !o.overflowed {
		o.takeUnreliable(now, &o.light, budget.light(), b)
		o.takeUnreliable(now, &o.heavy, budget.Unreliable, b)
		o.takeReliable(now, budget.Reliable, b)
		o.takeStreams(budget.Bulk, b)
	}
	b.BulkWaits = o.streams.Len() > 0
	b.lightWaits, b.heavyWaits, b.reliableWaits = o.light.Len() > 0, o.heavy.Len() > 0, o.reliable.Len() > 0
	o.taken += uint64(b.Taken.Unreliable + b.Taken.Reliable)
	o.mu.Unlock()

	// A refund may queue credit in any outbox, this one included.
	releaseAll(now, b.finished)
	b.finished = b.finished[:0]
}
