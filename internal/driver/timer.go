package driver

import (
	"time"

	"github.com/culvert/culvert/internal/util/deadline"
	"github.com/culvert/culvert/internal/util/wait"
)

// timerEntry is a connection's place among its group's deadlines. The group's lock guards it.
type timerEntry struct {
	deadline.Entry[*Conn]
	member bool // between add and remove
}

func (g *Group) add(c *Conn) {
	g.mu.Lock()
	g.members++
	c.timer.Value, c.timer.member = c, true
	g.mu.Unlock()
	g.schedule(c)
}

func (g *Group) remove(c *Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c.timer.member = false
	g.deadlines.Set(&c.timer.Entry, time.Time{})
	if g.members--; g.idle > g.members {
		g.idle, g.free = g.idle-1, g.free+1
		g.ready.Signal() // it finds that it is one too many
	}
}

// schedule only ever brings a connection's tick forward. One that comes early finds nothing due, and is set again.
func (g *Group) schedule(c *Conn) {
	due := c.Deadline()
	g.mu.Lock()
	defer g.mu.Unlock()
	if !c.timer.member || deadline.Reached(due, c.timer.At()) {
		return
	}
	if first := g.deadlines.Set(&c.timer.Entry, due); first {
		g.setTimer()
	}
}

func (g *Group) setTimer() {
	if delay := max(time.Until(g.deadlines.Next()), wait.Soon); g.timer == nil {
		g.timer = time.AfterFunc(delay, g.tickAll)
	} else {
		g.timer.Reset(delay)
	}
}

func (g *Group) tickAll() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return
	}
	g.running.Add(1)
	defer g.running.Done()
	for now := time.Now(); g.deadlines.Due(now); {
		c := g.deadlines.Pop()
		g.mu.Unlock()
		c.tick()
		g.mu.Lock()
	}
	if !g.deadlines.Next().IsZero() {
		g.setTimer()
	}
}
