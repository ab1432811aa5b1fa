// Package turnstile has a relay's heavy readers take turns. Go lets each busy goroutine run for 10 ms, and hardly
// looks at the network until all have run, so a voice frame would wait behind a burst from every one of them.
// Without turns, the overload benchmark's p99 is nearly three times as long.
package turnstile

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Turn is the bytes that a reader may take between two waits.
const Turn = 64 << 10

const (
	// A reader is heavy when it takes a turn's bytes within heavyWithin. Voice and game state never do.
	heavyWithin = 100 * time.Millisecond

	// While the line is long, it stops this often. Idle processors are what makes Go look at the network.
	restEvery = 2 * time.Millisecond
	rest      = 500 * time.Microsecond
)

// Turnstile lets readers through one at a time, each behind whatever else is ready to run.
type Turnstile struct {
	passing  chan struct{} // its waiters are served in order
	waiting  atomic.Int64
	longLine int64
	restedAt time.Time // the one passing has it
}

// New returns a turnstile for one process.
func New() *Turnstile {
	return &Turnstile{passing: make(chan struct{}, 1), longLine: int64(2 * runtime.GOMAXPROCS(0))}
}

func (t *Turnstile) pass() {
	t.waiting.Add(1)
	t.passing <- struct{}{}
	defer func() { <-t.passing }()
	runtime.Gosched()
	switch {
	case t.waiting.Add(-1) < t.longLine:
		t.restedAt = time.Now()
	case time.Since(t.restedAt) >= restEvery:
		time.Sleep(rest)
		t.restedAt = time.Now()
	}
}

// Reader is one goroutine's account with a turnstile. With none, it never waits.
type Reader struct {
	Turnstile *Turnstile
	bytes     int
	since     time.Time
}

// Took counts a read that has been dealt with, and waits for the next turn if one is due. Hold no lock.
func (r *Reader) Took(bytes int) {
	if r.bytes += bytes; r.Turnstile == nil || r.bytes < Turn {
		return
	}
	if time.Since(r.since) < heavyWithin {
		r.Turnstile.pass()
	}
	r.bytes, r.since = 0, time.Now()
}
