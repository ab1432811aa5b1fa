package heartbeat

import (
	"time"

	"github.com/culvert/culvert/internal/control/grant"
)

// maxActivity is the most entries in one report.
const maxActivity = 1000

// ActivityLog is a relay's log of its members, as the hub keeps it.
type ActivityLog interface {
	Activity(now time.Time, recorded uint64, most int) (entries []grant.Activity, more bool)
	ActivityDropped() uint64
	CountAll(now time.Time)
	Hold() time.Duration
}

// Activity is the oldest part of a relay's log that no broker has recorded.
type Activity struct {
	// Through is the serial of its last entry.
	Through uint64          `json:"through"`
	Hold    time.Duration   `json:"hold"`
	Matches []MatchActivity `json:"matches"`
}

// MatchActivity is the entries of one placement of a match, oldest first.
type MatchActivity struct {
	Match   grant.Match      `json:"match"`
	Entries []grant.Activity `json:"entries"`
}

// activityCursor is how far brokers have recorded the log.
type activityCursor struct {
	recorded uint64
	// halvings shrink the batch while it is not recorded, because the store is slow or the broker too old.
	halvings int
	dropped  uint64
	warnedAt time.Time
}

func (l *Loop) dueActivity(now time.Time) (due Activity, more bool) {
	log, c := l.node.Activity(), &l.activity
	if log == nil {
		return due, false
	}
	if dropped := log.ActivityDropped(); dropped > c.dropped && now.Sub(c.warnedAt) >= time.Minute {
		l.log.Warn("events and usage were dropped, as no broker has recorded them: check the brokers, and upgrade old ones",
			"dropped", dropped-c.dropped)
		c.dropped, c.warnedAt = dropped, now
	}
	entries, more := log.Activity(now, c.recorded, maxActivity>>c.halvings)
	latest := map[string]int{}
	for _, entry := range entries {
		i, known := latest[entry.Match.Instance]
		if !known || due.Matches[i].Match != entry.Match {
			i = len(due.Matches)
			latest[entry.Match.Instance], due.Matches = i, append(due.Matches, MatchActivity{Match: entry.Match})
		}
		due.Matches[i].Entries, due.Through, due.Hold = append(due.Matches[i].Entries, entry), entry.Serial, log.Hold()
	}
	return due, more
}

// acknowledge reports whether a broker has recorded what was sent.
func (c *activityCursor) acknowledge(sent Activity, reply Reply) bool {
	const mostHalvings = 5
	if reply.Recorded < sent.Through {
		c.halvings = min(c.halvings+1, mostHalvings)
		return false
	}
	c.recorded, c.halvings = max(c.recorded, sent.Through), max(c.halvings-1, 0)
	return true
}
