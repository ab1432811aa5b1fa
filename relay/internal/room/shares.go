package room

import "github.com/culvert/culvert/internal/util/fifo"

// shares says whose messages make up the host's backlog, so that a client is held back only for what it sent itself.
// The room's lock guards it.
type shares struct {
	queue  fifo.Queue[portion] // oldest first, as the backlog drains
	total  int
	paused int // clients
}

// portion is what is left in the backlog of one message.
type portion struct {
	from    *Conn
	packets int
}

// pauseAt is half the threshold, so that a stream of small messages does not cost its sender its unreliable data.
func (r *room) pauseAt() int { return max(r.registry.limits.DropBacklog/2, 1) }

// addShare follows the sending of a client's reliable message to the host.
func (r *room) addShare(c *Conn, packets int) {
	r.shares.queue.Push(portion{c, packets})
	r.shares.total += packets
	c.share += packets
	backlog := r.host.link.Backlog()
	r.settleShares(backlog)
	if !c.paused && c.share >= r.pauseAt() {
		c.paused = true
		r.shares.paused++
		c.link.Pause()
	}
	r.watchBacklog(backlog)
}

// overShare says whether a client has so much waiting that its unreliable data is dropped.
func (r *room) overShare(c *Conn) bool {
	if c.share < r.registry.limits.DropBacklog {
		return false
	}
	r.settleShares(r.host.link.Backlog())
	return c.share >= r.registry.limits.DropBacklog
}

// settleShares forgets what has left the backlog, and resumes its senders. The relay's own messages in the backlog
// only make that a little late.
func (r *room) settleShares(backlog int) {
	for s := &r.shares; s.total > backlog; {
		oldest := s.queue.Front()
		c, gone := oldest.from, min(oldest.packets, s.total-backlog)
		s.total -= gone
		c.share -= gone
		if oldest.packets -= gone; oldest.packets == 0 {
			s.queue.Pop()
		}
		if c.paused && c.share <= r.pauseAt()/2 {
			c.paused = false
			s.paused--
			c.link.Resume()
		}
	}
}

// watchBacklog asks to hear of progress while anyone waits for it.
func (r *room) watchBacklog(backlog int) {
	if r.shares.paused > 0 {
		r.host.link.NotifyBelow(max(backlog-r.pauseAt()/4, 1))
	}
}

// Drained answers [Link.NotifyBelow].
func (c *Conn) Drained() {
	r := c.room.Load()
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.host == c {
		backlog := c.link.Backlog()
		r.settleShares(backlog)
		r.watchBacklog(backlog)
	}
}
