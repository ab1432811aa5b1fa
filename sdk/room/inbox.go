package room

import (
	"github.com/culvert/culvert/internal/fifo"
	"github.com/culvert/culvert/pipe"
)

const (
	// inboxRoom is how much may wait for the game in each of the inbox's two queues.
	inboxRoom = 1 << 20
	// eventOverhead is about the size of an arrival, so that empty events fill a queue too.
	eventOverhead = 64
)

// inbox holds a room's events in order of arrival. The room's lock guards it.
type inbox struct {
	ready chan struct{} // receives while there may be an event
	// Unreliable messages have a queue apart, so that the oldest can be dropped from among the rest.
	kept, droppable eventQueue
	arrivals        uint64
}

type eventQueue struct {
	fifo.Queue[arrival]
	bytes int
}

type arrival struct {
	Event
	order uint64
}

func (q *eventQueue) pop() Event {
	event := q.Pop().Event
	q.bytes -= len(event.Data) + eventOverhead
	return event
}

func (in *inbox) push(event Event) {
	q := &in.kept
	if event.Delivery != pipe.Reliable {
		q = &in.droppable
	}
	in.arrivals++
	q.Push(arrival{event, in.arrivals})
	q.bytes += len(event.Data) + eventOverhead
	for in.droppable.bytes > inboxRoom {
		in.droppable.pop()
	}
	in.signal()
}

func (in *inbox) pop() (Event, bool) {
	q := &in.kept
	if q.Len() == 0 || in.droppable.Len() > 0 && in.droppable.Front().order < q.Front().order {
		q = &in.droppable
	}
	if q.Len() == 0 {
		return Event{}, false
	}
	in.signal() // for another caller, as more may be waiting
	return q.pop(), true
}

// full reports whether reliable messages should be paused.
func (in *inbox) full() bool { return in.kept.bytes >= inboxRoom }

func (in *inbox) signal() {
	select {
	case in.ready <- struct{}{}:
	default:
	}
}
