package broker

import (
	"encoding/base64"
	"net/http"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

type matchList struct {
	Matches []matchRow `json:"matches"`
	Next    string     `json:"next,omitempty"`
}

type matchRow struct {
	App     string   `json:"app"`
	Match   string   `json:"match"`
	Members int      `json:"members"`
	Relay   relayRef `json:"relay"`
}

type relayRef struct {
	ID     string `json:"id"`
	Region string `json:"region"`
}

func refOf(relay store.Relay) relayRef { return relayRef{relay.ID, relay.Region} }

func (b *Broker) listMatches(r *http.Request) (any, error) {
	ctx, query, relays := r.Context(), r.URL.Query(), b.fleet.newRelayCache()
	limit, err := pageLimit(query)
	if err != nil {
		return nil, err
	}
	prefix := query.Get("prefix")
	// Dots are no name, but can start one.
	if err := pipe.CheckName(prefix); err != nil && prefix != "" && prefix != "." && prefix != ".." {
		return nil, reply.Invalid("prefix %v", err)
	}
	after, err := base64.RawURLEncoding.DecodeString(query.Get("after"))
	if err != nil {
		return nil, reply.Invalid(`after must be the "next" of the page before`)
	}
	rows, next, err := pager[store.Match, matchRow]{
		read: func(after string, limit int) ([]store.Match, error) {
			return b.fleet.store.OccupiedMatches(ctx, prefix, after, limit)
		},
		key: store.Match.SortKey,
		show: func(match store.Match) (*matchRow, error) {
			relay, err := relays.live(ctx, match.RelayID, match.Run)
			if !relay.Exists() {
				return nil, err
			}
			return &matchRow{match.App, match.Name, match.Members, refOf(relay)}, nil
		},
	}.page(string(after), limit)
	return matchList{rows, base64.RawURLEncoding.EncodeToString([]byte(next))}, err
}

// endAnyMatch spares a room's match, because the room could never have another.
func (b *Broker) endAnyMatch(r *http.Request, use *usage, match store.Match) (any, error) {
	if match.App == grant.RoomApp {
		return nil, reply.Invalid("a room's match ends with its room: use DELETE /v1/admin/rooms/%s", match.Name)
	}
	return b.endMatch(r, use, match)
}
