// Package gather has a busy relay wake its writers together. A packet costs far more than the voice frame in it, and
// a wake-up more than either, so a few milliseconds' frames should share both. A quiet relay waits for nothing.
package gather

import (
	"sync"
	"time"
)

const (
	// Interval is the longest that a writer is left asleep.
	Interval = 5 * time.Millisecond

	// GroupsPerCore is more than one, since the last writer of a batch waits for all the others.
	GroupsPerCore = 4
	// A group is busy from busyWakes in a window, until under half as many. In all groups, that is a tenth of each core.
	window    = 100 * time.Millisecond
	busyWakes = 500 / GroupsPerCore
)

// Waker is a writer with something to send.
type Waker = interface{ Wake() }

// Group is writers that are woken together. The zero value is ready, and safe for concurrent use.
type Group struct {
	mu          sync.Mutex
	windowStart time.Time
	wakes       int
	busy        bool
	waiting     []Waker
	timer       *time.Timer
}

// Defer reports whether the group will wake the writer within [Interval]. If not, the caller must wake it. A writer
// should ask only once until it has run, which is what bounds the group's list.
func (g *Group) Defer(now time.Time, writer Waker) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if elapsed := now.Sub(g.windowStart); elapsed >= window {
		rate := float64(g.wakes) * window.Seconds() / elapsed.Seconds()
		g.windowStart, g.wakes, g.busy = now, 0, rate >= busyWakes || g.busy && rate >= busyWakes/2
	}
	if g.wakes++; !g.busy {
		return false
	}
	switch g.waiting = append(g.waiting, writer); {
	case g.timer == nil:
		g.timer = time.AfterFunc(Interval, g.wakeAll)
	case len(g.waiting) == 1:
		g.timer.Reset(Interval)
	}
	return true
}

func (g *Group) wakeAll() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, writer := range g.waiting {
		writer.Wake()
	}
	clear(g.waiting)
	g.waiting = g.waiting[:0]
}
