package link

import "time"

// leastMemory is short, so that a longer path or a drifting clock is soon followed.
const leastMemory = 5 * time.Second

// recentLeast is the least of the values from the last one to two of leastMemory. The zero value is ready.
type recentLeast struct {
	before, current time.Duration
	since           time.Time
}

// add returns the least so far.
func (r *recentLeast) add(now time.Time, value time.Duration) time.Duration {
	if age := now.Sub(r.since); age > 2*leastMemory {
		*r = recentLeast{value, value, now}
	} else if age > leastMemory {
		*r = recentLeast{r.current, value, now}
	}
	r.current = min(r.current, value)
	return min(r.before, r.current)
}
