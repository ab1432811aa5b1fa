package heartbeat

import "time"

// remindAfter is how often an unchanged match is reported again. That keeps it from expiring in the store, and
// repairs any disagreement that slipped past the changes.
const remindAfter = time.Minute

// maxEmptied bounds the emptied matches kept for a broker that is away. One left out only expires a minute sooner.
const maxEmptied = 10_000

// ledger tracks, by instance, what the broker has yet to acknowledge.
type ledger map[string]entry

type entry struct {
	Match
	acknowledged time.Time // zero when the broker has not heard this state
}

func (l ledger) record(matches []Match) {
	for _, match := range matches {
		l[match.Instance] = entry{Match: match}
	}
}

// due returns the next report's matches, news before reminders, and whether news was left over.
func (l ledger) due(now time.Time) (matches []Match, more bool) {
	var reminders []Match
	emptied := 0
	for instance, e := range l {
		if e.Members == 0 {
			if emptied++; emptied > maxEmptied {
				delete(l, instance)
				continue
			}
		}
		switch {
		case e.acknowledged.IsZero():
			matches = append(matches, e.Match)
		case now.Sub(e.acknowledged) >= remindAfter:
			reminders = append(reminders, e.Match)
		}
	}
	more = len(matches) > MaxMatches
	matches = append(matches, reminders...)
	return matches[:min(len(matches), MaxMatches)], more
}

// acknowledge takes the result of the last due, with nothing recorded since.
func (l ledger) acknowledge(now time.Time, matches []Match) {
	for _, match := range matches {
		if match.Members == 0 {
			delete(l, match.Instance)
		} else {
			l[match.Instance] = entry{Match: match, acknowledged: now}
		}
	}
}

// resendAll starts a full report.
func (l ledger) resendAll() {
	for instance, e := range l {
		l[instance] = entry{Match: e.Match}
	}
}
