package driver

import (
	"container/heap"
	"time"

	"github.com/culvert/culvert/internal/util/wait"
)

// timerEntry is a connection's place among its group's deadlines. The group's lock guards it.
type timerEntry struct {
	member bool // between add and remove
	queued bool
	index  int
	due    time.Time
}

func (g *Group) add(c *Conn) {
	g.mu.Lock()
	g.members++
	c.timer.member = true
	g.mu.Unlock()
	g.schedule(c)
}

func (g *Group) remove(c *Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.timer.member = false; c.timer.queued {
		heap.Remove(&g.deadlines, c.timer.index)
	}
	if g.members--; g.idle > g.members {
		g.idle, g.free = g.idle-1, g.free+1
		g.work.Signal() // it finds that it is one too many
	}
}

// schedule only ever brings a connection's tick forward. One that comes early finds nothing due, and is set again.
func (g *Group) schedule(c *Conn) {
	due := c.Deadline()
	g.mu.Lock()
	defer g.mu.Unlock()
	switch entry := &c.timer; {
	case !entry.member || entry.queued && !due.Before(entry.due):
		return
	case entry.queued:
		entry.due = due
		heap.Fix(&g.deadlines, entry.index)
	default:
		entry.due = due
		heap.Push(&g.deadlines, c)
	}
	if g.deadlines[0] == c {
		g.setTimer()
	}
}

func (g *Group) setTimer() {
	if delay := max(time.Until(g.deadlines[0].timer.due), wait.Soon); g.timer == nil {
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
	for now := time.Now(); len(g.deadlines) > 0 && !g.deadlines[0].timer.due.After(now); {
		c := heap.Pop(&g.deadlines).(*Conn)
		g.mu.Unlock()
		c.tick()
		g.mu.Lock()
	}
	if len(g.deadlines) > 0 {
		g.setTimer()
	}
}

// deadlines is a heap of connections, the soonest due first.
type deadlines []*Conn

func (d deadlines) Len() int           { return len(d) }
func (d deadlines) Less(i, j int) bool { return d[i].timer.due.Before(d[j].timer.due) }

func (d deadlines) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].timer.index, d[j].timer.index = i, j
}

func (d *deadlines) Push(item any) {
	c := item.(*Conn)
	c.timer.queued, c.timer.index = true, len(*d)
	*d = append(*d, c)
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	c := (*d)[last]
	(*d)[last], *d, c.timer.queued = nil, (*d)[:last], false
	return c
}
