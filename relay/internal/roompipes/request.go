package roompipes

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/roomkey"
	"github.com/culvert/culvert/internal/control/tokenrequest"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay/internal/room"
)

// Prepare checks a host's request for tickets, counts it against the room's limits, and returns what the broker
// is to sign, less the relay's own identity. A refused request counts for nothing.
func (ms *Matches) Prepare(
	now time.Time, rooms *room.Registry, code string, body []byte,
) (signed heartbeat.TicketRequest, err error) {
	request, err := tokenrequest.ParseRoom(body)
	if err != nil {
		return signed, err
	}
	signed.TTL = request.TTL
	err = rooms.WithParticipants(code, func(code string, participantOf room.FindParticipant) (err error) {
		keys := map[uint64]*roomkey.Verifier{}
		if signed.Members, err = ms.resolve(request.Members, participantOf, keys); err == nil {
			signed.Match, err = ms.reserve(now, code, signed.Members, keys)
		}
		return err
	})
	return signed, err
}

// resolve also notes the key of each participant that it meets.
func (ms *Matches) resolve(
	members []tokenrequest.Member, participantOf room.FindParticipant, keys map[uint64]*roomkey.Verifier,
) ([]heartbeat.TicketMember, error) {
	resolved := make([]heartbeat.TicketMember, len(members))
	for i, m := range members {
		participant, err := participantOf(m.ClientID)
		switch {
		case errors.Is(err, room.ErrNoHost):
			return nil, reply.Invalid("members[%d] has no virtualClientId, and the room has no host: name a client", i)
		case err != nil:
			return nil, reply.Invalid("members[%d].virtualClientId is %d, and the room has no such client: leave it out of "+
				"the request", i, m.ClientID)
		case m.Permissions.Direct && !ms.limits.AllowDirect:
			return nil, reply.Refuse(http.StatusForbidden, pipe.ErrNotPermitted,
				"members[%d].direct would reveal a player's address, which this relay does not allow in rooms: leave it out", i)
		}
		resolved[i] = heartbeat.TicketMember{
			Permissions: m.Permissions, Player: m.Player, Pipe: m.Pipe, BytesPerSecond: m.BytesPerSecond, Participant: participant.ID,
		}
		keys[participant.ID] = participant.Key
	}
	return resolved, nil
}

func (ms *Matches) reserve(
	now time.Time, code string, members []heartbeat.TicketMember, keys map[uint64]*roomkey.Verifier,
) (heartbeat.Match, error) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m := ms.byCode[code]
	if m == nil {
		m = ms.newMatch(now, code)
	}
	participants, err := ms.withMembers(m.participants, members)
	if err != nil {
		return heartbeat.Match{}, err
	}
	if !m.signing.AllowN(now, len(members)) {
		refusal := reply.Refuse(http.StatusTooManyRequests, pipe.ErrRateLimited,
			"a room gets %d tickets at once and %.0f a minute after: ask for fewer, as players renew their own",
			m.signing.Burst(), float64(m.signing.Limit())*60)
		refusal.RetryAfter = time.Duration(float64(len(members)) / float64(m.signing.Limit()) * float64(time.Second))
		return heartbeat.Match{}, refusal
	}
	for participant, key := range keys {
		participants[participant] = holdings{participants[participant].players, participants[participant].pipes, key}
	}
	m.participants, ms.byCode[code] = participants, m
	m.revision++
	match := heartbeat.NewMatch(m.Match, 0)
	match.Room = m.state()
	return match, nil
}

// withMembers returns a copy of the participants with the members added, if that is within the limits.
func (ms *Matches) withMembers(participants map[uint64]holdings, members []heartbeat.TicketMember) (map[uint64]holdings, error) {
	grown := map[uint64]holdings{}
	maps.Copy(grown, participants)
	players, pipes := 0, map[string]bool{}
	for _, held := range participants {
		players += len(held.players)
		for _, name := range held.pipes {
			pipes[name] = true
		}
	}
	for _, m := range members {
		held := grown[m.Participant]
		if !slices.Contains(held.players, m.Player) {
			held.players = append(slices.Clip(held.players), m.Player)
			players++
		}
		if !slices.Contains(held.pipes, m.Pipe) {
			held.pipes = append(slices.Clip(held.pipes), m.Pipe)
		}
		grown[m.Participant], pipes[m.Pipe] = held, true
		if players > ms.limits.MaxPlayers || len(pipes) > ms.limits.MaxPipes {
			return nil, reply.Refuse(http.StatusForbidden, pipe.ErrLimitReached,
				"a room's tickets may name %d players and %d pipes, counting those still in the room: ask for fewer, "+
					"or have the operator raise the limit", ms.limits.MaxPlayers, ms.limits.MaxPipes)
		}
	}
	return grown, nil
}
