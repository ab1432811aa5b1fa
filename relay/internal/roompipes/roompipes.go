// Package roompipes gives each room a match of its own, whose tickets the room's host hands out. A player's pipes
// last as long as that player is in the room.
package roompipes

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/roomkey"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/pipe"
)

// Limits cap a room's match, since anyone with the game can host a room.
type Limits struct {
	MaxPlayers, MaxPipes int
	AllowDirect          bool
}

// Matches holds the match of each room that has asked for tickets. It is safe for concurrent use.
// The hub calls it with its own lock held, so it never calls the hub with its lock held.
type Matches struct {
	hub    *hub.Hub
	limits Limits

	mu     sync.Mutex
	byCode map[string]*match
}

type match struct {
	grant.Match
	revision     uint64
	participants map[uint64]holdings
	signing      *rate.Limiter // in tickets
}

// holdings are the names that one participant has had tickets for, and the key that may spend them.
type holdings struct {
	players, pipes []string
	key            *roomkey.Verifier
}

// New returns the matches of a relay's rooms, with none yet.
func New(h *hub.Hub, limits Limits) *Matches {
	return &Matches{hub: h, limits: limits, byCode: map[string]*match{}}
}

func (ms *Matches) newMatch(now time.Time, code string) *match {
	// A host can ticket everyone to everything at once, and then once more each minute.
	all := ms.limits.MaxPlayers * ms.limits.MaxPipes
	return &match{
		Match:   grant.Match{App: grant.RoomApp, Name: code, Instance: rand.Text(), Generation: uint64(now.UnixMicro())},
		signing: rate.NewLimiter(max(rate.Limit(all)/60, 1), 2*all),
	}
}

func (m *match) state() heartbeat.Room {
	return heartbeat.Room{Revision: m.revision, Participants: slices.Sorted(maps.Keys(m.participants))}
}

// State says which grants of a room's match stand.
func (ms *Matches) State(of grant.Match) heartbeat.Room {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m := ms.byCode[of.Name]; m != nil && m.Instance == of.Instance {
		return m.state()
	}
	return heartbeat.Room{Ended: true}
}

// Refusal says why a grant is void. It is nil for one that stands, or is not a room's.
func (ms *Matches) Refusal(g grant.Grant) *pipe.Error {
	if g.Match.App != grant.RoomApp {
		return nil
	}
	return ms.State(g.Match).Refusal(g.Participant)
}

// VerifySignature refuses a room's ticket to all but the player it was made for. A renewed one never crossed the room.
func (ms *Matches) VerifySignature(pass grant.Pass, join frame.Join) *pipe.Error {
	if pass.Match.App != grant.RoomApp || pass.Renewed {
		return nil
	}
	var key *roomkey.Verifier // with no such participant, Refusal has the last word
	ms.mu.Lock()
	if m := ms.byCode[pass.Match.Name]; m != nil && m.Instance == pass.Match.Instance {
		key = m.participants[pass.Participant].key
	}
	ms.mu.Unlock()
	if key.VerifyJoin(join.Token, join.Signature) {
		return nil
	}
	return pipe.ErrTokenInvalid.Errorf("the ticket is for another player of the room: ask for it with this player's " +
		"virtualClientId, and join from the program that is in the room, which for a page must be served over https")
}

// ParticipantLeft takes a player's pipes away.
func (ms *Matches) ParticipantLeft(now time.Time, code string, participant uint64) {
	ms.mu.Lock()
	m := ms.byCode[code]
	if m == nil || len(m.participants[participant].players) == 0 {
		ms.mu.Unlock()
		return
	}
	delete(m.participants, participant)
	m.revision++
	cause := m.state().Refusal(participant)
	ms.mu.Unlock()
	ms.hub.Expel(now, m.Match, cause, func(g grant.Grant) bool { return g.Participant == participant })
}

// RoomEnded ends the room's match.
func (ms *Matches) RoomEnded(now time.Time, code string) {
	ms.mu.Lock()
	m := ms.byCode[code]
	delete(ms.byCode, code)
	ms.mu.Unlock()
	if m != nil {
		ms.hub.Evict(now, m.Match, heartbeat.Room{Ended: true}.Refusal(0))
	}
}
