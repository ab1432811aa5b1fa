package heartbeat

import "time"

const (
	// remindAfter is how often an unchanged match is reported again. That keeps it from expiring in the store, and
	// repairs any disagreement that slipped past the changes.
	remindAfter = time.Minute
	// An emptied match stays in full reports for as long as a store keeps it, so that players who are offline
	// when the store is lost can still renew, and those who were kicked still cannot.
	keepEmptied = 10 * time.Minute
	maxEmptied  = 100_000
	// listBytesPerMatch counts a full hearing table as a whole report.
	listBytesPerMatch = 1 << 10
)

// ledger tracks, by instance, what the broker has yet to acknowledge.
type ledger map[string]entry

type entry struct {
	Match
	changed      time.Time
	acknowledged time.Time // zero when the broker has not heard this state
}

func (l ledger) record(now time.Time, matches []Match) {
	for _, match := range matches {
		l[match.Instance] = entry{Match: match, changed: now}
	}
}

// due returns the next report's matches, and whether news was left over. Matches with players come first, as
// a broker waits only so long to hear of them, and reminders last.
func (l ledger) due(now time.Time, most int) (matches []Match, more bool) {
	var emptied, reminders []Match
	kept := 0
	for instance, e := range l {
		switch {
		case e.Members > 0 && e.acknowledged.IsZero():
			matches = append(matches, e.Match)
		case e.Members > 0 && now.Sub(e.acknowledged) >= remindAfter:
			reminders = append(reminders, e.Match)
		case e.Members > 0:
		case now.Sub(e.changed) >= keepEmptied || kept == maxEmptied:
			delete(l, instance)
		default:
			if kept++; e.acknowledged.IsZero() {
				emptied = append(emptied, e.Match)
			}
		}
	}
	news := len(matches) + len(emptied)
	matches = append(append(matches, emptied...), reminders...)
	count := 0
	for weight := 0; count < len(matches) && weight < most; count++ {
		weight += 1 + matches[count].Rules.Weight() + matches[count].Lists.Size()/listBytesPerMatch
	}
	return matches[:count], count < news
}

// acknowledge takes the result of the last due, with nothing recorded since.
func (l ledger) acknowledge(now time.Time, matches []Match) {
	for _, match := range matches {
		e := l[match.Instance]
		e.acknowledged, e.Lists = now, nil
		l[match.Instance] = e
	}
}

// resendAll starts a full report.
func (l ledger) resendAll() {
	for instance, e := range l {
		e.acknowledged = time.Time{}
		l[instance] = e
	}
}
