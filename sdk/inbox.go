package sdk

import (
	"github.com/culvert/culvert/internal/fifo"
	"github.com/culvert/culvert/internal/frame"
	"github.com/culvert/culvert/pipe"
)

const (
	// inboxRoom is how much may wait for the game in each of the inbox's two queues.
	inboxRoom = 1 << 20
	// maxKeptEvents is far above what credit lets in, so only joins and leaves that nobody reads can reach it.
	maxKeptEvents = 1 << 16
)

// inbox holds a pipe's events in order of arrival. The pipe's lock guards it.
type inbox struct {
	ready chan struct{} // receives while there may be an event
	// Unreliable messages have a queue apart, so that the oldest can be dropped from among the rest.
	kept, droppable eventQueue
	arrivals        uint64
}

type eventQueue struct {
	fifo.Queue[arrival]
	bytes int
	taken int64 // bytes, since the start
}

type arrival struct {
	Event
	order uint64
}

func (a *arrival) cost() int { return len(a.Data) + frame.PartOverhead }

func (q *eventQueue) pop() Event {
	a := q.Pop()
	q.bytes -= a.cost()
	q.taken += int64(a.cost())
	return a.Event
}

// push adds an event, and returns how many unreliable messages it displaced.
func (in *inbox) push(event Event) (dropped int) {
	q := &in.kept
	if event.Kind == EventMessage && event.Delivery != pipe.Reliable {
		q = &in.droppable
	}
	in.arrivals++
	a := arrival{event, in.arrivals}
	q.Push(a)
	q.bytes += a.cost()
	for ; in.droppable.bytes > inboxRoom; dropped++ {
		in.droppable.pop()
	}
	in.signal()
	return dropped
}

func (in *inbox) pop() (Event, bool) {
	q := &in.kept
	if q.Len() == 0 || in.droppable.Len() > 0 && in.droppable.Front().order < q.Front().order {
		q = &in.droppable
	}
	if q.Len() == 0 {
		return Event{}, false
	}
	event := q.pop()
	if in.kept.Len()+in.droppable.Len() > 0 {
		in.signal()
	}
	return event, true
}

// full reports whether reliable senders should be paused.
func (in *inbox) full() bool { return in.kept.bytes >= inboxRoom }

func (in *inbox) overflowed() bool { return in.kept.Len() > maxKeptEvents }

func (in *inbox) signal() {
	select {
	case in.ready <- struct{}{}:
	default:
	}
}
