package journal

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

// MaxPlayers bounds the totals of one match. Past it, those who left longest ago are forgotten.
const MaxPlayers = 10_000

// Instance is one use of a match's name.
type Instance struct {
	ID         string `json:"id"`
	Generation uint64 `json:"generation"`
	RelayID    string `json:"relayId,omitempty"`
	Run        string `json:"run,omitempty"`
	// Serials has the last entry taken from each run.
	Serials map[string]uint64 `json:"serials,omitempty"`
	// Began is the time of its first entry.
	Began time.Time `json:"began,omitzero"`
	// Heard is the time of its relay's last entry, and Hold is that relay's.
	Heard   time.Time         `json:"heard,omitzero"`
	Hold    time.Duration     `json:"hold,omitempty"`
	CheckAt time.Time         `json:"checkAt,omitzero"`
	Members map[string]Member `json:"members,omitempty"`
	Players map[string]Meter  `json:"players,omitempty"`
	// EndedAt and Message are of the game server's order. Ended is set once the last event has been made.
	EndedAt time.Time `json:"endedAt,omitzero"`
	Message string    `json:"message,omitempty"`
	Ended   bool      `json:"ended,omitempty"`
}

// Member is a membership that has not left.
type Member struct {
	Pipe   string `json:"pipe"`
	Player string `json:"player"`
	Grant  uint64 `json:"grant"`
	Meter
	Away pipe.Reason `json:"away,omitempty"`
	// HeldUntil is set while no relay holds the member, so that none will say when it has left.
	HeldUntil time.Time `json:"heldUntil,omitzero"`
}

func (m Member) key() string { return m.Pipe + "\x00" + m.Player }

// Meter adds up bytes, and the time during which there is any connection.
type Meter struct {
	Bytes       grant.Bytes   `json:"bytes,omitzero"`
	Time        time.Duration `json:"time,omitempty"`
	Connections int           `json:"connections,omitempty"`
	// Through is how far Time has been added up.
	Through time.Time `json:"through,omitzero"`
}

func (m Meter) connect(at time.Time, change int) Meter {
	if at.After(m.Through) { // two relays' clocks may differ
		if m.Connections > 0 {
			m.Time += at.Sub(m.Through)
		}
		m.Through = at
	}
	m.Connections += change
	return m
}

func (m Meter) totals(at time.Time) api.Totals {
	seconds := float64(m.connect(at, 0).Time.Milliseconds()) / 1000
	return api.Totals{Seconds: seconds, BytesSent: m.Bytes.Sent, BytesReceived: m.Bytes.Received}
}

// writer changes an instance, and queues the events that tell of it.
type writer struct {
	journal *Journal
	*Instance
}

// emit makes the id from a key, if there is one, so that an event made again after a lost store is seen to be a repeat.
func (w writer) emit(at time.Time, kind api.EventType, key string, data api.EventData) {
	if key == "" {
		key = rand.Text()
	}
	data.App, data.Match, data.Instance = w.journal.App, w.journal.Name, w.ID
	sum := sha256.Sum256([]byte(w.ID + key))
	w.journal.Made = append(w.journal.Made,
		Event{ID: fmt.Sprintf("evt_%x", sum[:16]), Body: api.Event{Type: kind, Timestamp: at.UTC(), Data: data}})
}

func (w writer) connect(at time.Time, m Member, change int) Member {
	if w.Members == nil {
		w.Members = map[string]Member{}
	}
	m.Meter = m.connect(at, change)
	w.Members[m.key()] = m
	w.setPlayer(m.Player, w.Players[m.Player].connect(at, change))
	return m
}

func (w writer) setPlayer(name string, meter Meter) {
	if w.Players == nil {
		w.Players = map[string]Meter{}
	}
	w.Players[name] = meter
}

func (w writer) join(at time.Time, m Member) Member {
	w.emit(at, api.MemberJoined, fmt.Sprint(m.key(), "\x00", m.Grant, at.UnixNano()), api.EventData{Pipe: m.Pipe, Player: m.Player})
	return w.connect(at, m, 1)
}

func (w writer) back(at time.Time, m Member) {
	if m.Away != "" {
		m.Away, m.HeldUntil = "", time.Time{}
		w.emit(at, api.MemberReturned, "", api.EventData{Pipe: m.Pipe, Player: m.Player})
		w.connect(at, m, 1)
	}
}

func (w writer) away(at time.Time, m Member, reason pipe.Reason, heldUntil time.Time) Member {
	change := 0
	if m.Away == "" {
		m.Away, change = reason, -1
		w.emit(at, api.MemberAway, "", api.EventData{Pipe: m.Pipe, Player: m.Player, Reason: reason})
	}
	m.HeldUntil = heldUntil
	return w.connect(at, m, change)
}

// release is away for a member whose relay no longer holds it. The hold is longer by the time that a return takes to be reported.
func (w writer) release(now, at time.Time, m Member, reason pipe.Reason) {
	if m.HeldUntil.IsZero() {
		w.away(at, m, reason, now.Add(w.Hold+reportTime))
	}
}

func (w writer) leave(at time.Time, m Member, reason pipe.Reason, message string) {
	if m.Away == "" {
		m = w.connect(at, m, -1)
	}
	delete(w.Members, m.key())
	w.emit(at, api.MemberLeft, "", api.EventData{Pipe: m.Pipe, Player: m.Player, Reason: reason, Message: message, Totals: new(m.totals(at))})
}

func (w writer) end(at time.Time, reason pipe.Reason, message string) {
	for _, m := range w.roster() {
		w.leave(at, m, reason, message)
	}
	w.Ended = true
	w.emit(at, api.MatchEnded, "ended", api.EventData{Reason: reason, Message: message})
}

func (in *Instance) roster() (members []Member) {
	for _, key := range slices.Sorted(maps.Keys(in.Members)) {
		members = append(members, in.Members[key])
	}
	return members
}

func (in *Instance) forgetPlayers() {
	if len(in.Players) <= MaxPlayers {
		return
	}
	absent := maps.Clone(in.Players)
	for _, m := range in.Members {
		delete(absent, m.Player)
	}
	oldest := slices.SortedFunc(maps.Keys(absent), func(a, b string) int { return absent[a].Through.Compare(absent[b].Through) })
	for _, name := range oldest[:min(len(oldest), len(in.Players)-MaxPlayers)] {
		delete(in.Players, name)
	}
}
