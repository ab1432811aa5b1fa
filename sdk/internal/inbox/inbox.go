// Package inbox holds a client's events until the game takes them.
package inbox

import (
	"context"
	"iter"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/util/fifo"
	"github.com/culvert/culvert/internal/util/wait"
)

// keptRoom is how much reliable data may wait before its senders should be paused.
const keptRoom = 1 << 20

// Inbox holds events in order of arrival. Its owner's lock guards all but Events.
type Inbox[E any] struct {
	ready wait.Signal // receives while there may be an event
	// Unreliable messages have a queue apart, so that the oldest can be dropped from among the rest.
	kept, droppable queue[E]
	droppableRoom   int64
	arrivals        uint64
}

type queue[E any] struct {
	fifo.Queue[arrival[E]]
	added, taken int64 // costs
}

type arrival[E any] struct {
	event E
	cost  int64
	order uint64
}

// New returns an empty inbox that keeps so many bytes of unreliable messages.
func New[E any](droppableRoom int64) Inbox[E] {
	return Inbox[E]{ready: wait.NewSignal(), droppableRoom: droppableRoom}
}

func (q *queue[E]) pop() E {
	a := q.Pop()
	q.taken += a.cost
	return a.event
}

// Push adds an event with size bytes of data, and returns how many droppable events it displaced.
// An event costs what its data would in credit, so empty ones fill a queue too.
func (in *Inbox[E]) Push(event E, size int, droppable bool) (dropped int) {
	q := &in.kept
	if droppable {
		q = &in.droppable
	}
	in.arrivals++
	cost := int64(size + frame.PartOverhead)
	q.Push(arrival[E]{event, cost, in.arrivals})
	q.added += cost
	for ; in.droppable.added-in.droppable.taken > in.droppableRoom; dropped++ {
		in.droppable.pop()
	}
	in.ready.Raise()
	return dropped
}

// Pop takes the oldest event, if there is one.
func (in *Inbox[E]) Pop() (event E, ok bool) {
	q := &in.kept
	if q.Len() == 0 || in.droppable.Len() > 0 && in.droppable.Front().order < q.Front().order {
		q = &in.droppable
	}
	if q.Len() == 0 {
		return event, false
	}
	if in.kept.Len()+in.droppable.Len() > 1 {
		in.ready.Raise() // for another caller
	}
	return q.pop(), true
}

// Full reports whether reliable senders should be paused.
func (in *Inbox[E]) Full() bool { return in.kept.added-in.kept.taken >= keptRoom }

// Kept is the number of events waiting that cannot be dropped, and Taken the cost of all such that have been taken.
func (in *Inbox[E]) Kept() (waiting int, taken int64) { return in.kept.Len(), in.kept.taken }

// Events yields what poll returns as it comes, until ctx ends, or done is closed and nothing is left.
func Events[E, Held any](ctx context.Context, in *Inbox[Held], done <-chan struct{}, poll func() (E, bool)) iter.Seq[E] {
	return func(yield func(E) bool) {
		for closed := false; ctx.Err() == nil; {
			event, ok := poll()
			switch {
			case ok && !yield(event), !ok && closed:
				return
			case !ok:
				select {
				case <-in.ready:
				case <-done:
					closed = true
				case <-ctx.Done():
				}
			}
		}
	}
}
