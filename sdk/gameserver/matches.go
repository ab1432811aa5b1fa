package gameserver

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
)

// AllPipes, in place of a pipe's name, means every pipe of the match.
const AllPipes = ""

// Match says where a match is, and who is in it over what link. It asks the relay, and waits for its answer.
func (c *Client) Match(ctx context.Context, match string) (described api.Match, err error) {
	path, err := brokerclient.Path("/v1/matches/", "match", match)
	if err == nil {
		err = c.broker.Do(ctx, http.MethodGet, path, c.key, nil, &described)
	}
	return described, err
}

// EndMatch closes all of a match's pipes and voids its tickets. A later ticket starts a new match of that name.
// Ending a match that is not there is no error.
//
// Like Kick and SetPermissions, it returns nil only once the relay enforces it. [api.ErrUnconfirmed] means that the
// order is stored but the relay is silent: it holds as soon as the relay is heard from. A kick or a mute also holds
// once the match moves.
func (c *Client) EndMatch(ctx context.Context, match string) error {
	return c.EndMatchWithReason(ctx, match, "")
}

// EndMatchWithReason also gives the players a line of up to 256 bytes, as the message of their error.
func (c *Client) EndMatchWithReason(ctx context.Context, match, reason string) error {
	path, err := brokerclient.Path("/v1/matches/", "match", match)
	if err != nil {
		return err
	}
	return c.broker.Do(ctx, http.MethodDelete, withReason(path, reason), c.key, nil, nil)
}

func withReason(path, reason string) string {
	switch {
	case reason == "":
		return path
	case strings.Contains(path, "?"):
		return path + "&reason=" + url.QueryEscape(reason)
	}
	return path + "?reason=" + url.QueryEscape(reason)
}

// Usage returns each player's seconds and bytes so far. It answers for an hour after the match has ended.
func (c *Client) Usage(ctx context.Context, match string) (usage api.Usage, err error) {
	path, err := brokerclient.Path("/v1/matches/", "match", match)
	if err == nil {
		err = c.broker.Do(ctx, http.MethodGet, path+"/usage", c.key, nil, &usage)
	}
	return usage, err
}

// Kick takes a pipe, or [AllPipes], from a player and voids the tickets issued so far. It is no ban: a later
// ticket works, so a team switch is a kick and a ticket.
func (c *Client) Kick(ctx context.Context, match, player, pipe string) error {
	return c.KickWithReason(ctx, match, player, pipe, "")
}

// KickWithReason also gives that player, and no other, a line of up to 256 bytes, as the message of its error.
func (c *Client) KickWithReason(ctx context.Context, match, player, pipe, reason string) error {
	return c.onPlayer(ctx, http.MethodDelete, match, player, pipe, reason, nil)
}

// Mute stops a player from sending in a pipe, or [AllPipes], on later tickets too, until Unmute.
func (c *Client) Mute(ctx context.Context, match, player, pipe string) error {
	return c.SetPermissions(ctx, match, player, pipe, api.PermissionChange{Send: new(false)})
}

// Unmute lifts a mute. With [AllPipes] it does no more than that. With a pipe's name it also lets the player send
// there on the tickets issued so far, even those that said it may not.
func (c *Client) Unmute(ctx context.Context, match, player, pipe string) error {
	return c.SetPermissions(ctx, match, player, pipe, api.PermissionChange{Send: new(true)})
}

// SetPermissions is [Client.Mute] and [Client.Unmute] for sending and receiving. With a pipe's name it can also change
// the player's hearing.
func (c *Client) SetPermissions(ctx context.Context, match, player, pipe string, change api.PermissionChange) error {
	return c.onPlayer(ctx, http.MethodPatch, match, player, pipe, "", change)
}

// SetHearing replaces the lists of the listeners that it names in a pipe's hearing table. Only a member whose hearing is
// "listed" is held to its list, and an empty one is nobody. It returns as Kick does. For a change each tick, use a director.
func (c *Client) SetHearing(ctx context.Context, match, pipe string, hears map[string][]string) error {
	path, err := brokerclient.Path("/v1/matches/", "match", match)
	change := api.HearingChange{Hears: make(map[string][]string, len(hears))}
	for listener, speakers := range hears {
		err = cmp.Or(err, brokerclient.CheckName("a listener", listener))
		for _, speaker := range speakers {
			err = cmp.Or(err, brokerclient.CheckName("a speaker", speaker))
		}
		change.Hears[listener] = append([]string{}, speakers...) // never null
	}
	if err != nil {
		return err
	}
	return c.broker.Do(ctx, http.MethodPatch, path+"/hearing?pipe="+url.QueryEscape(pipe), c.key, change, nil)
}

func (c *Client) onPlayer(ctx context.Context, method, match, player, pipe, reason string, body any) error {
	path, err := brokerclient.Path("/v1/matches/", "match", match)
	if err == nil {
		path, err = brokerclient.PlayerPath(path, player, pipe)
	}
	if err != nil {
		return err
	}
	return c.broker.Do(ctx, method, withReason(path, reason), c.key, body, nil)
}
