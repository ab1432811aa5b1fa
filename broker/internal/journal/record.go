package journal

import (
	"cmp"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

// maxRuns bounds the relays whose repeats one instance can recognise.
const maxRuns = 64

// Record takes a relay's entries, oldest first, and reports whether any was new.
func (j *Journal) Record(now time.Time, from Placement, hold time.Duration, entries []grant.Activity) (changed bool) {
	for _, entry := range entries {
		if entry.Kind == grant.Counted {
			continue
		}
		w := j.open(cmp.Or(entry.Since, entry.At), from)
		if entry.Serial <= w.Serials[from.Run] {
			continue
		}
		if w.Serials == nil || len(w.Serials) > maxRuns {
			w.Serials = map[string]uint64{}
		}
		w.Serials[from.Run], changed = entry.Serial, true
		if !w.Ended && from.Run != w.Run && from.Generation > w.Generation {
			w.move(now, entry.At, from)
		}
		w.Began = cmp.Or(w.Began, entry.At)
		current := from.Run == w.Run && !w.Ended
		if current {
			w.Heard, w.Hold, w.Generation = entry.At, hold, max(w.Generation, from.Generation)
		}
		if entry.Player != "" {
			w.recordMember(now, entry, current)
		} else if entry.Kind == grant.Ended && current {
			w.end(entry.At, pipe.ErrMatchEnded, entry.Message)
		}
	}
	if in := j.find(from.Instance); changed {
		in.forgetPlayers()
		in.checkBy(now.Add(quietTime))
	}
	return changed
}

func (w writer) move(now, at time.Time, to Placement) {
	for _, m := range w.roster() {
		w.release(now, at, m, pipe.ErrMoved)
	}
	w.RelayID, w.Run = to.RelayID, to.Run
	w.emit(at, api.MatchMoved, "", api.EventData{Relay: to.RelayID, Region: to.Region})
}

// recordMember also takes what a relay that the match has left reports late. Its bytes count, but it has no say over a
// member who has reached the next relay.
func (w writer) recordMember(now time.Time, entry grant.Activity, current bool) {
	arrival, bytes := Member{Pipe: entry.Pipe, Player: entry.Player, Grant: entry.Grant}, entry.New
	m, present := w.Members[arrival.key()]
	if present && m.Grant != entry.Grant && current {
		w.leave(entry.At, m, pipe.ErrReplaced, "")
		present = false
	}
	_, seen := w.Players[entry.Player]
	wasPresent := present
	switch {
	case present || w.Ended:
	case !seen || current && entry.Since.Before(w.Began): // its earlier entries, if it had any, were lost
		m, present, bytes = w.join(entry.Since, arrival), true, entry.Total
	case entry.Kind == grant.Joined || current && entry.Kind == grant.Connected:
		m, present = w.join(entry.At, arrival), true
	}
	if present && !wasPresent && !current {
		m = w.away(entry.At, m, pipe.ErrMoved, now.Add(w.Hold+reportTime))
	}
	player := w.Players[entry.Player]
	player.Bytes = player.Bytes.Plus(bytes)
	if w.setPlayer(entry.Player, player); !present || m.Grant != entry.Grant {
		return
	}
	m.Bytes = m.Bytes.Plus(bytes)
	w.Members[m.key()] = m

	switch left := entry.Kind == grant.Left; {
	case left && entry.Reason == pipe.ErrMoved && current:
		w.release(now, entry.At, m, pipe.ErrMoved)
	case left && entry.Reason != pipe.ErrMoved && (current || !m.HeldUntil.IsZero()):
		w.leave(entry.At, m, entry.Reason, entry.Message)
	case !current:
	case entry.Kind == grant.Away:
		w.away(entry.At, m, entry.Reason, time.Time{})
	case entry.Kind == grant.Joined || entry.Kind == grant.Connected:
		w.back(entry.At, m)
	}
}
