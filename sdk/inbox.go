package sdk

import (
	"github.com/culvert/culvert/internal/fifo"
	"github.com/culvert/culvert/internal/frame"
	"github.com/culvert/culvert/pipe"
)

const (
	// These are how much may wait for the game: reliable data, and several members' video.
	inboxRoom     = 1 << 20
	droppableRoom = 4 << 20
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
	// newest is the highest Seq that the game has taken from its sender, for a message that has one.
	newest *uint64
}

func (a *arrival) cost() int { return len(a.Data) + frame.PartOverhead }

func (q *eventQueue) pop() arrival {
	a := q.Pop()
	q.bytes -= a.cost()
	q.taken += int64(a.cost())
	return a
}

// push adds an event, and returns how many unreliable messages it displaced.
func (in *inbox) push(event Event, newest *uint64) (dropped int) {
	q := &in.kept
	if event.Kind == EventMessage && event.Delivery != pipe.Reliable {
		q = &in.droppable
	}
	in.arrivals++
	a := arrival{event, in.arrivals, newest}
	q.Push(a)
	q.bytes += a.cost()
	for ; in.droppable.bytes > droppableRoom; dropped++ {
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
	a := q.pop()
	if a.newest != nil && a.Seq > *a.newest { // counted now, so that the inbox's own drops show too
		if *a.newest > 0 {
			a.Missed = a.Seq - *a.newest - 1
		}
		*a.newest = a.Seq
	}
	if in.kept.Len()+in.droppable.Len() > 0 {
		in.signal()
	}
	return a.Event, true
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
