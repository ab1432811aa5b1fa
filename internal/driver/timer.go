package driver

import (
	"time"

	"github.com/culvert/culvert/internal/util/deadline"
	"github.com/culvert/culvert/internal/util/wait"
)

// timerEntry is a connection's place among its group's deadlines. The group's lock guards it.
type timerEntry struct {
	deadline.Entry[*Conn]
	member bool      // between add and remove
	wakeAt time.Time // when its writer is to be woken, if ever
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
	g.bringForward(c, deadline.Earlier(due, c.timer.wakeAt))
}

// wakeAt takes no lock of the link's, since an outbox calls it from the middle of other connections' work.
func (g *Group) wakeAt(c *Conn, at time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c.timer.wakeAt = at
	g.bringForward(c, at)
}

func (g *Group) bringForward(c *Conn, due time.Time) {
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
		wake := deadline.Reached(now, c.timer.wakeAt)
		if wake {
			c.timer.wakeAt = time.Time{}
		}
		if g.mu.Unlock(); wake {
			c.Wake()
		}
		c.tick()
		g.mu.Lock()
	}
	if !g.deadlines.Next().IsZero() {
		g.setTimer()
	}
}
