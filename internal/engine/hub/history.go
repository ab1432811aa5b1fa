package hub

import (
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// Every join costs each other member two control frames, which are never paced or dropped.
const (
	joinBurst    = 16
	joinInterval = 500 * time.Millisecond
	// forgetAfter is long enough for both of a record's buckets to refill.
	forgetAfter = time.Minute
)

// history holds a pipe's limits on each player across that player's joins, so that rejoining resets none.
type history struct {
	records map[string]*record
	sweepAt int // the size at which old records are next looked for
}

type record struct {
	admitted int
	joins    *rate.Limiter
	bytes    *rate.Limiter // nil without a rate
	leftAt   time.Time     // zero while the player is a member

	wasted    allowance
	directing *rate.Limiter // nil until it writes the hearing table
}

// refusal says why the player may not join just now.
func (h *history) refusal(now time.Time, player string, bytesPerSecond int) *pipe.Error {
	switch r := h.records[player]; {
	case r == nil:
	case r.joins.TokensAt(now) < 1, r.hasRate(bytesPerSecond) && r.bytes.TokensAt(now) < 0:
		return &pipe.Error{
			Reason: pipe.ErrLimitReached, Message: "this player is rejoining the pipe too often: wait, then try again",
			Temporary: true, RetryAfter: joinInterval,
		}
	}
	return nil
}

// admit counts a join that was not refused.
func (h *history) admit(now time.Time, player string, bytesPerSecond int) *record {
	r := h.records[player]
	if r == nil {
		h.sweep(now)
		r = &record{joins: rate.NewLimiter(rate.Every(joinInterval), joinBurst)}
		h.records[player] = r
	}
	if bytesPerSecond == 0 {
		r.bytes = nil
	} else if !r.hasRate(bytesPerSecond) {
		r.bytes = rate.NewLimiter(rate.Limit(bytesPerSecond), max(bytesPerSecond, frame.MinWindow))
	}
	r.joins.ReserveN(now, 1)
	r.admitted++
	return r
}

func (r *record) hasRate(bytesPerSecond int) bool {
	return r.bytes != nil && r.bytes.Limit() == rate.Limit(bytesPerSecond)
}

func (h *history) sweep(now time.Time) {
	if h.records == nil {
		h.records = map[string]*record{}
	}
	if len(h.records) >= h.sweepAt {
		maps.DeleteFunc(h.records, func(_ string, r *record) bool {
			return !r.leftAt.IsZero() && now.Sub(r.leftAt) > forgetAfter
		})
		h.sweepAt = 2*len(h.records) + 8
	}
}
