package broker

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/relay/blitz"
)

// codeLifetime outlasts two of a relay's reminders.
const codeLifetime = 3 * time.Minute

func (b *Broker) directoryRoutes() routeTable {
	list := b.keyed(func(r *http.Request, _ *usage) (any, error) { return b.listRooms(r) })
	forStrangers := limited(b.strangers, b.listRooms)
	return routeTable{
		"/v1/rooms/{code}": {http.MethodGet: limited(b.lookups, b.findRoom)},
		"/v1/rooms": {http.MethodGet: func(r *http.Request) (any, error) {
			if b.publicRoomList && bearer(r) == "" {
				return forStrangers(r)
			}
			return list(r)
		}},
	}
}

func (b *Broker) findRoom(r *http.Request) (any, error) {
	code, wellFormed := parseCode(pathName(r, "code"))
	if !wellFormed {
		return nil, reply.Refuse(http.StatusNotFound, api.ErrUnknownRoom, "%s", codeFormat)
	}
	room, err := b.fleet.store.Room(r.Context(), code)
	if err != nil {
		return nil, err
	}
	relay, err := b.fleet.newRelayCache().of(r.Context(), room)
	if err != nil {
		return nil, err
	}
	if relay.Exists() {
		return locate(room, relay), nil
	}
	switch rebuilding, err := b.fleet.rebuilding(r.Context()); {
	case err != nil:
		return nil, err
	case rebuilding:
		return nil, reply.TryAgain(api.ErrUnavailable, "the broker is still hearing from its relays: try again")
	}
	return nil, unknownRoom(code)
}

func (b *Broker) listRooms(r *http.Request) (any, error) {
	query := r.URL.Query()
	after, limit, err := roomPage(query)
	if err != nil {
		return nil, err
	}
	// The room past the page tells whether there is another page.
	rooms, err := b.fleet.store.ListedRooms(r.Context(), strings.ToLower(query.Get("region")), after, limit+1)
	if err != nil {
		return nil, err
	}
	page, relays := api.RoomList{Rooms: []api.ListedRoom{}}, b.fleet.newRelayCache()
	if len(rooms) > limit {
		rooms, page.Next = rooms[:limit], rooms[limit-1].Code
	}
	for _, room := range rooms {
		relay, err := relays.of(r.Context(), room)
		if err != nil {
			return nil, err
		}
		if relay.Exists() && room.Listing != nil {
			page.Rooms = append(page.Rooms, api.ListedRoom{RoomLocation: locate(room, relay), RoomDetails: *room.Listing})
		}
	}
	return page, nil
}

const codeFormat = "a room code is 8 letters and digits, with no I, O, 0 or 1"

// parseCode folds ASCII case only, as relays do.
func parseCode(text string) (code string, wellFormed bool) {
	code = strings.ToUpper(text)
	return code, len(text) == blitz.CodeLength && len(code) == len(text) && strings.Trim(code, blitz.CodeAlphabet) == ""
}

func locate(room store.Room, relay store.Relay) api.RoomLocation {
	return api.RoomLocation{Code: room.Code, Relay: api.RoomRelay{
		ID: relay.ID, Region: relay.Region, Address: relay.RoomAddress, APIURL: relay.RoomAPI, WebURL: relay.RoomWeb,
	}}
}

// relayCache reads each relay once, for the length of a request.
type relayCache struct {
	store store.Store
	byID  map[string]store.Relay
}

func (f *fleet) newRelayCache() relayCache { return relayCache{f.store, map[string]store.Relay{}} }

// of returns the relay run that holds a room, or the zero value if that run is over or there is no such room.
func (c relayCache) of(ctx context.Context, room store.Room) (store.Relay, error) {
	return c.live(ctx, room.RelayID, room.Run)
}

// live returns the zero value for a run that is over.
func (c relayCache) live(ctx context.Context, id, run string) (_ store.Relay, err error) {
	relay, known := c.byID[id]
	if !known && id != "" {
		if relay, err = c.store.Relay(ctx, id); err != nil {
			return store.Relay{}, err
		}
		c.byID[id] = relay
	}
	if relay.Run != run || !alive(time.Now(), relay) {
		return store.Relay{}, nil
	}
	return relay, nil
}

// recordCodes brings the directory into line with a relay's report, and returns the codes that another holds.
func (f *fleet) recordCodes(ctx context.Context, relay store.Relay, codes []heartbeat.Code) (taken []string, _ error) {
	relays, unrecorded := f.newRelayCache(), 0
	for _, code := range codes {
		if folded, wellFormed := parseCode(code.Code); !wellFormed || folded != code.Code {
			continue
		}
		switch isTaken, err := f.recordCode(ctx, relays, relay, code); {
		case errors.Is(err, store.ErrFull): // failing the heartbeat would cost the relay its matches too
			unrecorded++
		case err != nil:
			return nil, err
		case isTaken:
			taken = append(taken, code.Code)
		}
	}
	if unrecorded > 0 {
		f.log.Warn("the store is full, so some rooms cannot be looked up", "relay", relay.ID, "codes", unrecorded)
	}
	return taken, nil
}

func (f *fleet) recordCode(
	ctx context.Context, relays relayCache, relay store.Relay, code heartbeat.Code,
) (taken bool, _ error) {
	rival, err := f.claimCode(ctx, relay, code, relay.Run)
	if err != nil || !rival.Exists() || code.Gone {
		return false, err
	}
	if holder, err := relays.of(ctx, rival); err != nil || holder.Exists() {
		return true, err
	}
	// After an outage of the store, a relay's silence proves nothing yet.
	if rebuilding, err := f.rebuilding(ctx); err != nil || rebuilding {
		return true, err
	}
	rival, err = f.claimCode(ctx, relay, code, rival.Run)
	return rival.Exists(), err
}

// claimCode writes a code that is free, the relay's own, or held by the run to displace. It returns the record that
// stood in the way otherwise.
func (f *fleet) claimCode(
	ctx context.Context, relay store.Relay, code heartbeat.Code, displace string,
) (rival store.Room, err error) {
	wanted := store.Room{
		Code: code.Code, RelayID: relay.ID, Run: relay.Run, Region: relay.Region, Listing: code.Listing,
		InUse: code.InUse || code.Listing != nil, Expires: time.Now().Add(codeLifetime),
	}
	if code.Gone {
		wanted.Expires = time.Now().Add(-codeLifetime)
	}
	_, err = f.store.UpdateRoom(ctx, code.Code, func(held store.Room) store.Room {
		if held.Exists() && held.Run != relay.Run && held.Run != displace {
			rival = held
			return store.Room{}
		}
		rival = store.Room{}
		return wanted
	})
	return rival, err
}
