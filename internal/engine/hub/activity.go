package hub

import (
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/util/fifo"
	"github.com/culvert/culvert/pipe"
)

// MaxActivity is how many entries wait for a broker. Periodic counts take only half, since a later entry makes up for them.
const MaxActivity = 100_000

// activityLog is guarded by the hub's lock.
type activityLog struct {
	entries         fifo.Queue[grant.Activity]
	serial, dropped uint64
	scannedAt       time.Time
}

func (h *Hub) log(now time.Time, entry grant.Activity) (logged bool) {
	log := &h.activity
	switch {
	case !h.config.LogActivity || entry.Match.App == grant.RoomApp:
		return false
	case log.entries.Len() >= MaxActivity:
		log.dropped++
		return false
	}
	log.serial++
	entry.Serial, entry.At = log.serial, now
	log.entries.Push(entry)
	return true
}

// log needs the locks of the hub and of the pipe.
func (m *member) log(now time.Time, kind grant.Kind, reason pipe.Reason) {
	h := m.conn.hub
	entry := grant.Activity{
		Kind: kind, Match: m.Match, Grant: m.ID, Pipe: m.Pipe, Player: m.Player, Reason: reason,
		New: m.bytes, Total: m.logged.Plus(m.bytes), Since: m.joinedAt,
	}
	if reason == pipe.ErrKicked || reason == pipe.ErrMatchEnded {
		entry.Message = h.match(m.Match).Rules.MessageFor(m.Grant)
	}
	if h.log(now, entry) {
		m.bytes, m.logged = grant.Bytes{}, entry.Total
	}
}

func (m *match) logCounts(now time.Time) {
	m.countedAt = now
	for _, p := range m.pipes {
		p.mu.Lock()
		for _, who := range p.members {
			if !who.gone {
				who.log(now, grant.Connected, "")
			}
		}
		p.mu.Unlock()
	}
}

// Count logs the bytes of a match's members now, in answer to an order.
func (h *Hub) Count(now time.Time, target grant.Match, order uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.match(target).logCounts(now)
	h.log(now, grant.Activity{Kind: grant.Counted, Match: target, Order: order})
}

// CountAll logs the bytes of every member, for a relay that is stopping.
func (h *Hub) CountAll(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.matches {
		m.logCounts(now)
	}
}

// Activity forgets the entries up to a serial, logs the counts that are due, and returns the oldest entries.
func (h *Hub) Activity(now time.Time, recorded uint64, most int) (entries []grant.Activity, more bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	log := &h.activity
	for log.entries.Len() > 0 && log.entries.Front().Serial <= recorded {
		if log.entries.Pop(); log.entries.Len() == 0 {
			log.entries = fifo.Queue[grant.Activity]{} // a backlog's memory is returned
		}
	}
	if now.Sub(log.scannedAt) >= tickInterval/2 {
		log.scannedAt = now
		for _, m := range h.matches {
			if now.Sub(m.countedAt) >= grant.CountInterval && log.entries.Len() < MaxActivity/2 {
				m.logCounts(now)
			}
		}
	}
	for i := range min(most, log.entries.Len()) {
		entries = append(entries, *log.entries.At(i))
	}
	return entries, len(entries) < log.entries.Len()
}

// ActivityDropped counts the entries that the log had no room for.
func (h *Hub) ActivityDropped() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.activity.dropped
}

// Hold is how long a member may be away.
func (h *Hub) Hold() time.Duration { return h.hold }
