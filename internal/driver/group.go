package driver

import (
	"sync"
	"time"

	"github.com/culvert/culvert/internal/util/deadline"
	"github.com/culvert/culvert/internal/util/fifo"
)

// maxIdleWriters is enough that a steady load starts no goroutines.
const maxIdleWriters = 2

// Group is connections that share their writers and one timer. It is safe for concurrent use.
type Group struct {
	running sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	members int

	waiting fifo.Queue[*writer] // for a goroutine; each at most once
	// A write can block. So while any connection waits, some writer is free: awake, and not yet writing.
	free, idle int
	ready      sync.Cond

	deadlines deadline.Queue[*Conn]
	timer     *time.Timer // for the first of them
}

// NewGroup returns a group with no connections. Follow it with Close.
func NewGroup() *Group {
	g := new(Group)
	g.ready.L = &g.mu
	return g
}

// Close waits for the group's goroutines, once every connection's Run has returned.
func (g *Group) Close() {
	g.mu.Lock()
	if g.closed = true; g.timer != nil {
		g.timer.Stop()
	}
	g.ready.Broadcast()
	g.mu.Unlock()
	g.running.Wait()
}

func (g *Group) submit(w *writer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.waiting.Push(w)
		g.keepWriterFree()
	}
}

func (g *Group) keepWriterFree() {
	if g.free > 0 || g.waiting.Len() == 0 {
		return
	}
	if g.free++; g.idle > 0 {
		g.idle--
		g.ready.Signal()
	} else {
		g.running.Go(g.work)
	}
}

func (g *Group) work() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for !g.closed {
		if g.free--; g.waiting.Len() > 0 {
			w := g.waiting.Pop()
			g.keepWriterFree()
			g.mu.Unlock()
			w.run()
			g.mu.Lock()
			g.free++
		} else if g.idle < min(maxIdleWriters, g.members) {
			g.idle++
			g.ready.Wait()
		} else {
			return
		}
	}
}
