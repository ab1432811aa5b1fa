package shard

import (
	"container/heap"
	"time"
)

// deadlineSlack is how much too soon a peer may be served. Every packet puts a deadline off a little, and one
// needless look costs less than reordering the heap for each.
const deadlineSlack = 250 * time.Millisecond

// Entry is what a loop keeps of one peer. It lives in the peer, and is in one loop at a time.
type Entry[P any] struct {
	Peer P

	due       time.Time
	position  int // in the heap, counted from 1
	countedAt time.Time
}

// Schedule has a peer served once at a time, which replaces any other. The zero time means never.
func (l *Loop[P]) Schedule(e *Entry[P], at time.Time) {
	switch {
	case at.IsZero():
		if e.position > 0 {
			heap.Remove(&l.deadlines, e.position-1)
		}
	case e.position == 0:
		e.due = at
		heap.Push(&l.deadlines, e)
	case at.Before(e.due) || at.Sub(e.due) > deadlineSlack:
		e.due = at
		heap.Fix(&l.deadlines, e.position-1)
	}
}

// Deadline is when the next peer is due, or zero.
func (l *Loop[P]) Deadline() time.Time {
	if len(l.deadlines) == 0 {
		return time.Time{}
	}
	return l.deadlines[0].due
}

// deadlines is a heap, the soonest due first.
type deadlines[P any] []*Entry[P]

func (d *deadlines[P]) due(now time.Time) bool { return len(*d) > 0 && !now.Before((*d)[0].due) }
func (d *deadlines[P]) takeNext() P            { return heap.Pop(d).(*Entry[P]).Peer }
func (d *deadlines[P]) Len() int               { return len(*d) }
func (d *deadlines[P]) Less(i, j int) bool     { return (*d)[i].due.Before((*d)[j].due) }

func (d *deadlines[P]) Swap(i, j int) {
	entries := *d
	entries[i], entries[j] = entries[j], entries[i]
	entries[i].position, entries[j].position = i+1, j+1
}

func (d *deadlines[P]) Push(item any) {
	e := item.(*Entry[P])
	*d = append(*d, e)
	e.position = len(*d)
}

func (d *deadlines[P]) Pop() any {
	last := len(*d) - 1
	e := (*d)[last]
	(*d)[last], e.position = nil, 0
	*d = (*d)[:last]
	return e
}
