package hub

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/pipe"
)

// Refusing a message costs nearly as much as forwarding it, and only closing the connection ends that cost.
const (
	// wasteRate and wasteBurst are far beyond a game that misjudges its rate, or has yet to hear of a mute.
	wasteRate  = 2 << 20
	wasteBurst = 4 << 20
	// leastWaste is what the smallest message counts as, since each is likely a packet.
	leastWaste = 512
	// strangerFactor cuts the allowance of a connection that has had no pipe, since anyone can make another.
	strangerFactor = 32
	wasteBan       = 10 * time.Second
)

// waste counts a refused message against its sender, and needs the pipe's lock.
func (m *member) waste(now time.Time, size int) error {
	r := m.record
	if r.wasted == nil {
		r.wasted = rate.NewLimiter(wasteRate, wasteBurst)
	}
	if r.wasted.AllowN(now, max(size, leastWaste)) {
		return nil
	}
	r.barredUntil = now.Add(wasteBan)
	m.conn.hub.limits.Refused.By(limit.BytesPerSecond)
	return errFarOver(wasteBan)
}

func errFarOver(wait time.Duration) *pipe.Error {
	return &pipe.Error{
		Reason: pipe.ErrRateLimited, Temporary: true, RetryAfter: wait,
		Message: "this player sent far more than its ticket or --" + limit.BytesPerSecond + " allows: wait, then send less",
	}
}

// stray counts a frame that is for none of the connection's pipes, or of no known type.
func (c *Conn) stray(now time.Time, size int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.strays == nil {
		c.strays = rate.NewLimiter(wasteRate, wasteBurst)
	}
	if size = max(size, leastWaste); c.player == "" {
		size *= strangerFactor
	}
	if c.strays.AllowN(now, size) {
		return nil
	}
	c.hub.limits.Refused.By(limit.BytesPerSecond)
	return &pipe.Error{
		Reason: pipe.ErrRateLimited, Temporary: true, RetryAfter: time.Second,
		Message: "too much was sent for no pipe that this connection holds: send between Joined and Ended",
	}
}
