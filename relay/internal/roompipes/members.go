package roompipes

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/tokenrequest"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay/internal/room"
)

// Members describes a room's match, which is empty until the room has asked for tickets.
func (ms *Matches) Members(rooms *room.Registry, code string, relay api.MatchRelay) (api.Match, error) {
	info, err := rooms.Get(code)
	if err != nil {
		return api.Match{}, err
	}
	ms.mu.Lock()
	m := ms.byCode[info.Code]
	ms.mu.Unlock()
	var members []api.MatchMember
	if m != nil {
		members = ms.hub.Members(m.Instance)
	}
	return reply.Match(info.Code, relay, members), nil
}

// SetPermissions applies a host's [api.PermissionChange] to a player in one pipe, or in all if its name is empty.
func (ms *Matches) SetPermissions(now time.Time, rooms *room.Registry, code, player, pipeName string, body []byte) error {
	rules, err := tokenrequest.ParseChange(body, player, pipeName)
	if err != nil {
		return err
	}
	if (grant.Rules{List: rules}).ChangeHearing() {
		return reply.Invalid("hearing is a role, which only a game server's tickets can have: give send, receive or both")
	}
	// The room cannot end meanwhile, so no rule is left behind for a match that is over.
	return rooms.WithParticipants(code, func(code string, _ room.FindParticipant) error {
		match, err := ms.ticketed(code, player, pipeName)
		if err != nil {
			return err
		}
		err = ms.hub.AddRules(now, match, rules...)
		if cause, refused := errors.AsType[*pipe.Error](err); refused {
			return reply.Refuse(http.StatusForbidden, cause.Reason, "%s", cause.Message)
		}
		return err
	})
}

// ticketed returns a room's match if someone in the room has tickets as that player, and for that pipe if it is named.
func (ms *Matches) ticketed(code, player, pipeName string) (grant.Match, error) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m := ms.byCode[code]; m != nil {
		for _, held := range m.participants {
			if slices.Contains(held.players, player) && (pipeName == "" || slices.Contains(held.pipes, pipeName)) {
				return m.Match, nil
			}
		}
	}
	if pipeName != "" {
		return grant.Match{}, reply.Refuse(http.StatusNotFound, api.ErrNotFound,
			"nobody in the room has a ticket as player %.128q to pipe %.128q: names are exact", player, pipeName)
	}
	return grant.Match{}, reply.Refuse(http.StatusNotFound, api.ErrNotFound,
		"nobody in the room has a ticket as player %.128q: names are exact", player)
}
