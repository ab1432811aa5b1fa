package doctor

import (
	"fmt"
	"net/http"
	"time"

	"github.com/culvert/culvert/internal/control/token"
)

// noticeableSkew is more than a Date header's rounding and a slow reply explain.
const noticeableSkew = 10 * time.Second

// clockReading is how far another clock is ahead of this machine's.
type clockReading struct {
	ahead time.Duration
	known bool
}

func readDate(header string, now time.Time) clockReading {
	date, err := http.ParseTime(header)
	if err != nil {
		return clockReading{}
	}
	return clockReading{ahead: date.Add(time.Second / 2).Sub(now), known: true} // the header drops the fraction
}

// checkBrokerClock never fails: no token is judged by a player's clock.
func checkBrokerClock(c *chart, clock clockReading) {
	detail := describeSkew(clock.ahead, "this machine's")
	switch {
	case !clock.known:
		c.skip("clock", "the broker's reply has no Date header")
	case clock.ahead.Abs() > noticeableSkew:
		c.warn("clock", detail, "set the clocks of the broker and this machine by NTP")
	default:
		c.pass("clock", detail)
	}
}

// checkRelayClock prefers the heartbeat's times, as a proxy may write a Date header of its own.
func (e *examination) checkRelayClock(c *chart, r *target, relayClock clockReading) {
	var ahead time.Duration
	switch {
	case r.status != nil && !r.status.Usage.At.IsZero():
		ahead = r.status.Usage.At.Sub(r.status.HeardAt)
	case relayClock.known && e.brokerClock.known:
		ahead = relayClock.ahead - e.brokerClock.ahead
	default:
		c.skip("clock", "it needs a Date header from both the relay and the broker, or CULVERT_ADMIN_TOKEN")
		return
	}
	detail := describeSkew(ahead, "the broker's")
	switch {
	case ahead.Abs() > token.MaxSkew:
		c.fail("clock", fmt.Sprintf("%s, and past %v %s refuses every ticket", detail, token.MaxSkew, r.where()), clockCure)
	case ahead.Abs() > noticeableSkew:
		c.warn("clock", fmt.Sprintf("%s, and tickets fail past %v", detail, token.MaxSkew), clockCure)
	default:
		c.pass("clock", detail)
	}
}

const clockCure = "set the clocks of the relay and the broker by NTP"

func describeSkew(ahead time.Duration, other string) string {
	switch rounded := ahead.Abs().Round(time.Second); {
	case rounded <= time.Second:
		return "agrees with " + other
	case ahead > 0:
		return fmt.Sprintf("%v ahead of %s", rounded, other)
	default:
		return fmt.Sprintf("%v behind %s", rounded, other)
	}
}
