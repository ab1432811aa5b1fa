package journal

import (
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

const (
	// reportTime is how long an entry usually takes to come from its relay.
	reportTime = 2 * time.Second
	// quietTime is how long an instance may go with no entry before it is checked.
	quietTime = grant.CountInterval + 5*time.Second
	// endTime is how long a live relay has to report its members' last counts.
	endTime = time.Minute
)

// Facts are what the store's other records say of an instance. They settle what no relay is left to report.
type Facts struct {
	Instance, Run string
	// Reporting says that the run lives, and logs its members.
	Reporting bool
	// Expires is zero if the instance is not running.
	Expires time.Time
	Rules   grant.Rules
}

// End notes the game server's order, and reports whether that was news. The events wait for the relay's last counts.
func (j *Journal) End(now time.Time, p Placement, message string) (changed bool) {
	w := j.open(now, p)
	if changed = !w.Ended && w.EndedAt.IsZero(); changed {
		w.EndedAt, w.Message, w.CheckAt = now, message, now.Add(reportTime)
	}
	return changed
}

// Check follows an instance's CheckAt.
func (j *Journal) Check(now time.Time, facts Facts) {
	w := writer{j, j.find(facts.Instance)}
	if w.Instance == nil || w.Ended || w.Run != facts.Run || now.Before(w.CheckAt) {
		return
	}
	if facts.Rules.Ended && w.EndedAt.IsZero() {
		w.EndedAt, w.Message = now, facts.Rules.Message
	}
	switch ordered := !w.EndedAt.IsZero(); {
	case ordered && facts.Reporting && now.Sub(w.EndedAt) < endTime:
		w.CheckAt = now.Add(reportTime)
	case ordered:
		w.end(w.EndedAt, pipe.ErrMatchEnded, w.Message)
	case facts.Expires.IsZero() && len(w.Members) > 0:
		w.end(now, api.MatchLost, "")
	case facts.Expires.IsZero():
		w.end(now, api.MatchExpired, "")
	default:
		w.checkMembers(now, facts)
	}
}

func (w writer) checkMembers(now time.Time, facts Facts) {
	for _, m := range w.roster() {
		g := grant.Grant{ID: m.Grant, Pipe: m.Pipe, Player: m.Player}
		switch held := m.HeldUntil.IsZero(); {
		case held && !facts.Reporting:
			w.release(now, w.Heard, m, pipe.ErrConnectionLost)
		case held:
		case facts.Rules.Refusal(g) != nil:
			w.leave(now, m, pipe.ErrKicked, facts.Rules.MessageFor(g))
		case !now.Before(m.HeldUntil):
			w.leave(now, m, m.Away, "")
		}
	}
	if len(w.Members) == 0 && facts.Expires.After(now) { // which it is not if another broker's clock is behind
		w.checkBy(facts.Expires)
	} else {
		w.checkBy(now.Add(quietTime))
	}
}

func (in *Instance) checkBy(latest time.Time) {
	in.CheckAt = latest
	for _, m := range in.Members {
		if !m.HeldUntil.IsZero() && m.HeldUntil.Before(in.CheckAt) {
			in.CheckAt = m.HeldUntil
		}
	}
}
