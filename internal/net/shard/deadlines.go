package shard

import (
	"time"

	"github.com/culvert/culvert/internal/util/deadline"
)

// deadlineSlack is how much too soon a peer may be served. Every packet puts a deadline off a little, and one
// needless look costs less than reordering the heap for each.
const deadlineSlack = 250 * time.Millisecond

// Entry is what a loop keeps of one peer. It lives in the peer, and is in one loop at a time.
type Entry[P any] struct {
	deadline.Entry[P]
	countedAt time.Time
}

// Schedule has a peer served once at a time, which replaces any other. The zero time means never.
func (l *Loop[P]) Schedule(e *Entry[P], at time.Time) {
	if at.Before(e.At()) || at.After(e.At().Add(deadlineSlack)) {
		l.deadlines.Set(&e.Entry, at)
	}
}

// Deadline is when the next peer is due, or zero.
func (l *Loop[P]) Deadline() time.Time { return l.deadlines.Next() }
