// Package tokenrequest reads requests for tickets strictly, since a misspelt permission must not pass.
package tokenrequest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

// Request is a request that has been checked, with its defaults filled in.
type Request struct {
	Match        string
	Region       string
	Players      []api.Measurements
	StayInRegion bool
	TTL          time.Duration
	Members      []Member
}

// Member is a grant that lacks its ID and Match.
type Member struct {
	grant.Grant
	// ClientID is the member's id in its room, or 0 for the host.
	ClientID int32
}

// Parse reads an [api.TokenRequest]. Its error is an [*api.Error].
func Parse(body []byte) (Request, error) {
	fields := readObject("", body, "match", "members", "region", "players", "stayInRegion", "ttlSeconds")
	request := Request{
		Match: fields.name("match"), Region: strings.ToLower(fields.optionalName("region")),
		StayInRegion: fields.boolean("stayInRegion", false), Players: fields.players("players"),
	}
	if request.Region != "" && len(request.Players) > 0 {
		fields.fail("region", "and players both choose where the match goes: give only one")
	}
	return request.withMembers(fields)
}

// ParseRoom reads an [api.RoomTokenRequest]. Its error is an [*api.Error].
func ParseRoom(body []byte) (Request, error) {
	request, err := Request{}.withMembers(readObject("", body, "members", "ttlSeconds"), "virtualClientId")
	if i := slices.IndexFunc(request.Members, Member.HasRole); i >= 0 {
		return Request{}, refuse(api.ErrInvalidRequest, "members[%d] has a role, which only a game server's tickets can: leave out %s",
			i, strings.Join(roleFields, ", "))
	}
	return request, err
}

func (r Request) withMembers(fields *object, moreFields ...string) (Request, error) {
	r.TTL = time.Second * time.Duration(
		fields.integer("ttlSeconds", int(api.DefaultTTL.Seconds()), 1, int(api.MaxTTL.Seconds())))
	members := fields.list("members", api.MaxMembers)
	if fields.err != nil {
		return Request{}, fields.err
	}
	known := slices.Concat([]string{"player", "pipe", "send", "receive", "direct", "bytesPerSecond"}, roleFields, moreFields)
	for i, text := range members {
		member := readObject(fmt.Sprintf("members[%d]", i), text, known...)
		r.Members = append(r.Members, Member{
			Grant: grant.Grant{
				Player: member.name("player"),
				Pipe:   member.name("pipe"),
				Permissions: pipe.Permissions{
					Send:    member.boolean("send", !member.boolean("hidden", false)),
					Receive: member.boolean("receive", true),
					Direct:  member.boolean("direct", false),
				},
				Role:           member.role(),
				BytesPerSecond: member.integer("bytesPerSecond", 0, 0, math.MaxInt32),
			},
			ClientID: int32(member.integer("virtualClientId", 0, 0, math.MaxInt32)),
		})
		if member.err != nil {
			return Request{}, member.err
		}
	}
	return r, nil
}

// ParseChange reads an [api.PermissionChange] as rules that lack their At. Its error is an [*api.Error].
func ParseChange(body []byte, player, pipe string) (rules []grant.Rule, _ error) {
	fields := readObject("", body, string(grant.Send), string(grant.Receive), "hearing")
	if hearing := fields.hearing("hearing"); hearing != "" {
		if rules = append(rules, grant.Rule{Player: player, Pipe: pipe, Effect: grant.Hear, Hearing: hearing}); pipe == "" {
			fields.fail("hearing", "is for one pipe: add ?pipe=NAME")
		}
	}
	for _, effect := range []grant.Effect{grant.Receive, grant.Send} {
		if fields.value(string(effect)) != nil {
			allow := fields.boolean(string(effect), false)
			rules = append(rules, grant.Rule{Player: player, Pipe: pipe, Effect: effect, Allow: allow})
		}
	}
	switch {
	case fields.err != nil:
		return nil, fields.err
	case len(rules) == 0:
		return nil, refuse(api.ErrInvalidRequest, "the body changes nothing: give send, receive or hearing")
	}
	return rules, nil
}

// players is strict about the fields, which the game server writes, and lenient about their values, which come
// from players and must not cost a party its tickets.
func (o *object) players(field string) (players []api.Measurements) {
	for i, text := range o.optionalList(field, api.MaxPlayers) {
		path := fmt.Sprintf("%s[%d]", field, i)
		player := readObject(path, text, "regions")
		measured := player.optionalList("regions", api.MaxRegions)
		regions := make([]api.Measurement, len(measured))
		for j, text := range measured {
			player.err = cmp.Or(player.err, readObject(fmt.Sprintf("%s.regions[%d]", path, j), text, "id", "rttMs", "loss").err)
			_ = regions[j].UnmarshalJSON(text) // never fails
		}
		if o.err = cmp.Or(o.err, player.err); o.err != nil {
			return nil
		}
		players = append(players, api.Measurements{Regions: regions})
	}
	return players
}

func (o *object) optionalList(field string, most int) (items []json.RawMessage) {
	if value := o.value(field); value != nil && (json.Unmarshal(value, &items) != nil || len(items) > most) {
		o.fail(field, "must be a list of at most %d objects", most)
		return nil
	}
	return items
}
