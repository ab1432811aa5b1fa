package broker

import (
	"context"
	"net/http"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

func lacksRoles(relay store.Relay) bool { return relay.Version < heartbeat.RolesVersion }

func tooOldForRoles(relayID string) error {
	return reply.Refuse(http.StatusConflict, pipe.ErrUnsupportedVersion,
		"the match is on relay %q, which is too old to enforce roles or hearing lists: upgrade that relay and every broker, "+
			"or start a new match whose first tickets have a role", relayID)
}

// checkHomeHasRoles passes a match whose relay has gone, since the match will move to one that has them.
func (f *fleet) checkHomeHasRoles(ctx context.Context, match store.Match) error {
	home, err := f.store.Relay(ctx, match.RelayID)
	if err == nil && home.Run == match.Run && home.State != heartbeat.Stopping && lacksRoles(home) {
		return tooOldForRoles(home.ID)
	}
	return err
}

// changedUnderRoles says why a match that passed checkHomeHasRoles may no longer be given roles.
func changedUnderRoles(seen, current store.Match) error {
	switch {
	case current.Instance != seen.Instance || !running(current):
		return unknownMatch(seen.Name)
	case current.Run != seen.Run && !current.Roles:
		return reply.TryAgain(api.ErrUnavailable, "the match has just moved: try again")
	}
	return nil
}
