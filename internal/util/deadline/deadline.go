// Package deadline keeps things in the order that they are due. Throughout, the zero time means never.
package deadline

import (
	"container/heap"
	"time"
)

// Earlier is the earlier of two deadlines.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Reached reports whether a deadline has come.
func Reached(now, at time.Time) bool { return !at.IsZero() && !now.Before(at) }

// Entry is a value's place in one Queue at a time. It lives in its owner, so that scheduling allocates nothing.
type Entry[T any] struct {
	Value T

	at       time.Time
	position int // in the heap, counted from 1
}

// At is when the entry is due, or zero if it is in no queue.
func (e *Entry[T]) At() time.Time { return e.at }

// Queue is ready as its zero value. Its user locks it.
type Queue[T any] struct{ entries entries[T] }

// Set replaces an entry's deadline, and reports whether it is now the first that is due.
func (q *Queue[T]) Set(e *Entry[T], at time.Time) (first bool) {
	e.at = at
	switch {
	case e.position > 0 && at.IsZero():
		heap.Remove(&q.entries, e.position-1)
	case e.position > 0:
		heap.Fix(&q.entries, e.position-1)
	case !at.IsZero():
		heap.Push(&q.entries, e)
	}
	return e.position == 1
}

// Next is the first deadline.
func (q *Queue[T]) Next() time.Time {
	if len(q.entries) == 0 {
		return time.Time{}
	}
	return q.entries[0].at
}

// Due reports whether the first deadline has come.
func (q *Queue[T]) Due(now time.Time) bool { return Reached(now, q.Next()) }

// Pop removes the first entry, of which there must be one.
func (q *Queue[T]) Pop() T { return heap.Pop(&q.entries).(*Entry[T]).Value }

// entries is a [heap.Interface].
type entries[T any] []*Entry[T]

func (h entries[T]) Len() int           { return len(h) }
func (h entries[T]) Less(i, j int) bool { return h[i].at.Before(h[j].at) }

func (h entries[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i+1, j+1
}

func (h *entries[T]) Push(item any) {
	e := item.(*Entry[T])
	*h = append(*h, e)
	e.position = len(*h)
}

func (h *entries[T]) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	e.at, e.position = time.Time{}, 0
	(*h)[last], *h = nil, (*h)[:last]
	return e
}
