package hub

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/limit/limitflag"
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
	strangerFactor = 256
	wasteBan       = 10 * time.Second
)

// bans keep those who flooded out of their matches. They are not a pipe's, which forgets all once it is empty.
type bans struct {
	mu      sync.Mutex // no other is taken under it
	until   map[banned]time.Time
	sweptAt time.Time
}

type banned struct{ instance, player string }

func (b *bans) add(now time.Time, g grant.Grant) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.until == nil {
		b.until = map[banned]time.Time{}
	}
	if now.Sub(b.sweptAt) >= wasteBan {
		b.sweptAt = now
		maps.DeleteFunc(b.until, func(_ banned, until time.Time) bool { return !now.Before(until) })
	}
	b.until[banned{g.Match.Instance, g.Player}] = now.Add(wasteBan)
}

func (b *bans) refusal(now time.Time, g grant.Grant) *pipe.Error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if until := b.until[banned{g.Match.Instance, g.Player}]; now.Before(until) {
		return errFarOver(until.Sub(now))
	}
	return nil
}

// allowance is how much a sender may waste. The zero value is full, and takes no memory until it is used.
type allowance struct{ left *rate.Limiter }

// spend counts a frame as if it had come several times, and reports whether that was allowed.
func (a *allowance) spend(now time.Time, size, times int) bool {
	if a.left == nil {
		a.left = rate.NewLimiter(wasteRate, wasteBurst)
	}
	return a.left.AllowN(now, max(size, leastWaste)*times)
}

// waste counts a refused message against its sender, and needs the pipe's lock.
func (m *member) waste(now time.Time, size int) error {
	if m.record.wasted.spend(now, size, 1) {
		return nil
	}
	m.conn.hub.bans.add(now, m.Grant)
	m.conn.hub.limits.Refused.By(limitflag.BytesPerSecond)
	return errFarOver(wasteBan)
}

func errFarOver(wait time.Duration) *pipe.Error {
	return &pipe.Error{
		Reason: pipe.ErrRateLimited, Temporary: true, RetryAfter: wait,
		Message: "this player sent far more than its ticket or --" + limitflag.BytesPerSecond + " allows: wait, then send less",
	}
}

// stray counts a frame that is for none of the connection's pipes, or of no known type.
func (c *Conn) stray(now time.Time, size int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	times := 1
	if c.player == "" {
		times = strangerFactor
	}
	if c.strays.spend(now, size, times) {
		return nil
	}
	c.hub.limits.Refused.By(limitflag.BytesPerSecond)
	return &pipe.Error{
		Reason: pipe.ErrRateLimited, Temporary: true, RetryAfter: time.Second,
		Message: "too much was sent for no pipe that this connection holds: send between Joined and Ended",
	}
}
