package broker

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/reply"
)

type roomList struct {
	Rooms      []roomRow `json:"rooms"`
	Next       string    `json:"next,omitempty"`
	Incomplete bool      `json:"incomplete,omitempty"`
}

type roomRow struct {
	Code    string           `json:"code"`
	Relay   relayRef         `json:"relay"`
	Listing *api.RoomDetails `json:"listing,omitempty"`
}

type roomDescription struct {
	Code   string   `json:"code"`
	Relay  relayRef `json:"relay"`
	Listed bool     `json:"listed"`
	heartbeat.RoomState
}

func (b *Broker) listRoomsInUse(r *http.Request) (any, error) {
	ctx, query, relays := r.Context(), r.URL.Query(), b.fleet.newRelayCache()
	after, limit, err := roomPage(query)
	if err != nil {
		return nil, err
	}
	prefix := strings.ToUpper(query.Get("prefix"))
	incomplete, err := b.fleet.rebuilding(ctx)
	if err != nil {
		return nil, err
	}
	rows, next, err := pager[store.Room, roomRow]{
		read: func(after string, limit int) ([]store.Room, error) {
			rooms, err := b.fleet.store.RoomsInUse(ctx, after, limit)
			return slices.DeleteFunc(rooms, func(room store.Room) bool { return !strings.HasPrefix(room.Code, prefix) }), err
		},
		key: func(room store.Room) string { return room.Code },
		show: func(room store.Room) (*roomRow, error) {
			relay, err := relays.of(ctx, room)
			if !relay.Exists() {
				return nil, err
			}
			return &roomRow{room.Code, refOf(relay), room.Listing}, nil
		},
	}.page(max(after, justBefore(prefix)), limit)
	return roomList{rows, next, incomplete}, err
}

// justBefore is followed by the prefix itself, and by no code that sorts before that.
func justBefore(prefix string) string {
	if prefix == "" {
		return ""
	}
	last := len(prefix) - 1
	return prefix[:last] + string([]byte{prefix[last] - 1, 0xff})
}

// describeRoom asks the relay, since only listed rooms are reported unasked.
func (b *Broker) describeRoom(r *http.Request) (any, error) {
	room, err := b.roomInPath(r)
	if err != nil {
		return nil, err
	}
	queued, err := b.fleet.order(r.Context(), nil, room.RelayID, room.Run, heartbeat.Order{Action: heartbeat.InspectRoom, Code: room.Code})
	if err != nil {
		return nil, err
	}
	switch snapshot, err := b.fleet.awaitSnapshot(r.Context(), room.RelayID, heartbeat.RoomInstance(room.Code), queued.LastOrder); {
	case err != nil:
		return nil, err
	case snapshot.Serial == 0:
		return nil, unanswered(room.RelayID)
	case snapshot.Room == nil:
		return nil, unknownRoom(room.Code)
	default:
		return roomDescription{room.Code, relayRef{room.RelayID, room.Region}, room.Listing != nil, *snapshot.Room}, nil
	}
}

func (b *Broker) endRoom(r *http.Request) (any, error) {
	return nil, b.removeFromRoom(r, heartbeat.Order{Action: heartbeat.EndRoom})
}

func (b *Broker) kickClient(r *http.Request) (any, error) {
	id, err := strconv.ParseInt(pathName(r, "id"), 10, 32)
	if err != nil || id < 1 {
		return nil, reply.Invalid("the id in the path must be a virtual client id, from 1 up")
	}
	return nil, b.removeFromRoom(r, heartbeat.Order{Action: heartbeat.KickClient, Client: int32(id)})
}

// removeFromRoom makes deleting twice harmless.
func (b *Broker) removeFromRoom(r *http.Request, order heartbeat.Order) error {
	room, err := b.roomInPath(r)
	if errors.Is(err, api.ErrUnknownRoom) {
		return nil
	} else if err != nil {
		return err
	}
	order.Code = room.Code
	return b.fleet.confirmUnstored(r.Context(), room.RelayID, room.Run, order)
}

func (b *Broker) roomInPath(r *http.Request) (room store.Room, err error) {
	code, wellFormed := parseCode(pathName(r, "code"))
	if !wellFormed {
		return room, reply.Invalid("%s", codeFormat)
	}
	for range maxAttempts {
		if room, err = b.fleet.store.Room(r.Context(), code); err != nil || room.Exists() {
			break
		}
		if err = b.fleet.unlessRebuilding(r.Context(), unknownRoom(code)); !errors.Is(err, errRetry) {
			break
		}
	}
	return room, err
}

func unknownRoom(code string) error {
	return reply.Refuse(http.StatusNotFound, api.ErrUnknownRoom, "no room has the code %s: it may have ended", code)
}
