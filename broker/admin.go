package broker

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store/redisstore"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/pages"
	"github.com/culvert/culvert/internal/web/reply"
)

func (b *Broker) adminRoutes() routeTable {
	const match, room = "/v1/admin/apps/{app}/matches/{match}", "/v1/admin/rooms/{code}"
	inMatch := func(serve matchRoute) route {
		return func(r *http.Request) (any, error) {
			app, err := checkedName(r, "app")
			if err != nil {
				return nil, err
			}
			if app == grant.RoomApp { // the match has the room's code, which has no case
				r.SetPathValue("match", strings.ToUpper(r.PathValue("match")))
			}
			return b.serveMatch(r, nil, app, serve)
		}
	}
	table := routeTable{
		"/v1/relays":                         {http.MethodGet: b.listRelays},
		"/v1/relays/{id}/drain":              {http.MethodPost: b.command(heartbeat.Drain), http.MethodDelete: b.command(heartbeat.Undrain)},
		"/v1/admin/matches":                  {http.MethodGet: b.listMatches},
		"/v1/admin/players/{player}/matches": {http.MethodGet: playerSearch{b.fleet, make(chan struct{}, maxSearches)}.serve},
		match: {
			http.MethodGet: inMatch(b.describeMatch), http.MethodDelete: unknownIsDone(inMatch(b.endAnyMatch)),
		},
		match + "/players/{player}": {http.MethodDelete: unknownIsDone(inMatch(b.kick))},
		"/v1/admin/rooms":           {http.MethodGet: b.listRoomsInUse},
		room:                        {http.MethodGet: b.describeRoom, http.MethodDelete: b.endRoom},
		room + "/clients/{id}":      {http.MethodDelete: b.kickClient},
	}
	for _, methods := range table {
		for method, serve := range methods {
			methods[method] = b.adminOnly(serve)
		}
	}
	return table
}

func (b *Broker) adminOnly(serve route) route {
	return func(r *http.Request) (any, error) {
		tokens, given := b.keys.Load().admin, bearer(r)
		if len(tokens) == 0 {
			return nil, adminIsOff()
		}
		// Past the limit the right token is refused too, or guessing could go on. No token is no guess, so another
		// site's page cannot use up the operator's allowance.
		right := tokens[digestOf(given)]
		if err := b.guessers.CheckIf(r, !right && given != ""); err != nil {
			return nil, err
		}
		if !right {
			return nil, reply.Unauthorized("the admin token is missing or wrong: send the broker's CULVERT_ADMIN_TOKEN")
		}
		body, err := serve(r)
		if _, inStore := errors.AsType[*redisstore.Failure](err); inStore { // which an operator needs to know
			return nil, storeIsDown(err)
		}
		return body, err
	}
}

func adminIsOff() *api.Error {
	return reply.Refuse(http.StatusNotFound, api.ErrNotFound,
		"the console and the admin routes are off: set CULVERT_ADMIN_TOKEN on the broker")
}

const consoleFolder = "/console/"

// addConsole serves the page to anyone, as it holds no data and is what asks for the token.
func (b *Broker) addConsole(mux *http.ServeMux) {
	page := pages.Page{Name: "console"}
	for _, pattern := range []string{"/{$}", "/console", consoleFolder + "{$}", consoleFolder + "{file}"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if len(b.keys.Load().admin) == 0 {
				reply.WriteRefusal(w, adminIsOff())
			} else if !page.Serve(w, r) {
				notFound(w, r)
			}
		})
	}
}

const relaysPerPage = 500

func (b *Broker) listRelays(r *http.Request) (any, error) {
	incomplete, err := b.fleet.rebuilding(r.Context())
	if err != nil {
		return nil, err
	}
	relays, err := b.fleet.store.Relays(r.Context(), r.URL.Query().Get("after"), relaysPerPage)
	list, now := api.RelayList{Relays: []api.RelayStatus{}, Incomplete: incomplete}, time.Now()
	for _, relay := range relays {
		state := string(relay.State)
		if now.Sub(relay.Heard) > silenceLimit {
			state = "dead"
		}
		list.Relays = append(list.Relays, api.RelayStatus{
			ID: relay.ID, Run: relay.Run, Region: relay.Region, State: state,
			Connections: relay.Connections, Capacity: relay.Capacity, HeardAt: relay.Heard.UTC(),
			RegionName: relay.RegionName, Usage: relay.Usage,
		})
	}
	if len(relays) == relaysPerPage {
		list.Next = relays[len(relays)-1].ID
	}
	return list, err
}

func (b *Broker) command(action heartbeat.Action) route {
	return func(r *http.Request) (any, error) {
		relay, err := b.fleet.store.Relay(r.Context(), pathName(r, "id"))
		if err != nil {
			return nil, err
		}
		if !alive(time.Now(), relay) {
			return nil, reply.Refuse(http.StatusNotFound, api.ErrNotFound,
				"no live relay has the id %.128q: GET /v1/relays lists them", pathName(r, "id"))
		}
		err = b.fleet.confirmUnstored(r.Context(), relay.ID, relay.Run, heartbeat.Order{Action: action})
		if err == nil && action == heartbeat.Undrain {
			err = b.checkUndrained(r.Context(), relay.ID)
		}
		return nil, err
	}
}

// checkUndrained exists because a relay confirms an order to undrain even when a signal has made its drain final.
func (b *Broker) checkUndrained(ctx context.Context, id string) error {
	relay, err := b.fleet.store.Relay(ctx, id)
	if err != nil || relay.State == heartbeat.Ready || relay.State == heartbeat.Starting {
		return err
	}
	return reply.Refuse(http.StatusConflict, api.ErrInvalidRequest,
		"relay %q is shutting down, which cannot be undone: start it again once it has exited", id)
}
