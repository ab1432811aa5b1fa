package gameserver

import (
	"context"
	"net/http"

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
	path, err := brokerclient.Path("/v1/matches/", "match", match)
	if err != nil {
		return err
	}
	return c.broker.Do(ctx, http.MethodDelete, path, c.key, nil, nil)
}

// Kick takes a pipe, or [AllPipes], from a player and voids the tickets issued so far. It is no ban: a later
// ticket works, so a team switch is a kick and a ticket.
func (c *Client) Kick(ctx context.Context, match, player, pipe string) error {
	return c.onPlayer(ctx, http.MethodDelete, match, player, pipe, nil)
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

// SetPermissions is [Client.Mute] and [Client.Unmute] for sending, receiving or both.
func (c *Client) SetPermissions(ctx context.Context, match, player, pipe string, change api.PermissionChange) error {
	return c.onPlayer(ctx, http.MethodPatch, match, player, pipe, change)
}

func (c *Client) onPlayer(ctx context.Context, method, match, player, pipe string, body any) error {
	path, err := brokerclient.Path("/v1/matches/", "match", match)
	if err == nil {
		path, err = brokerclient.PlayerPath(path, player, pipe)
	}
	if err != nil {
		return err
	}
	return c.broker.Do(ctx, method, path, c.key, body, nil)
}
