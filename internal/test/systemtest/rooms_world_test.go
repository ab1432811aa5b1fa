package systemtest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk/room"
)

const (
	connectionKey = "the game's key"
	adminToken    = "the-admin-token"
)

func roomConfig() *relay.RoomConfig {
	return &relay.RoomConfig{
		ConnectionKey: connectionKey, AdminToken: adminToken, Port: relay.DefaultRoomPort, HTTPPort: relay.DefaultRoomHTTPPort,
	}
}

// withRooms runs a test with a broker, and a relay that has rooms too.
func withRooms(t *testing.T, test func(w *world)) {
	t.Helper()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		w.startRoomRelay()
		test(w)
	})
}

func (w *world) startRoomRelay() {
	config := w.relayConfig()
	config.Rooms = roomConfig()
	w.startRelay(config)
}

// occupant is a player in a room.
type occupant struct {
	*room.Room
	*player
}

func (p *player) roomConfig() room.Config {
	return room.Config{Address: fmt.Sprint(relayIP, ":", relay.DefaultRoomPort), Key: connectionKey, Network: p.host}
}

func (p *player) occupy(r *room.Room, err error) *occupant {
	p.w.Helper()
	p.w.must(err)
	p.w.Cleanup(func() { _ = r.Close() }) // tests end with links cut and backlogs unsent
	return &occupant{r, p}
}

func (p *player) hostRoom(capacity int) *occupant {
	p.w.Helper()
	return p.occupy(room.Host(p.w.Context(), p.roomConfig(), capacity))
}

func (p *player) joinRoom(code string) *occupant {
	p.w.Helper()
	return p.occupy(room.Join(p.w.Context(), p.roomConfig(), code))
}

// admit has a new player join the host's room, and takes the host's event of that.
func (host *occupant) admit(name string, id int32) *occupant {
	host.w.Helper()
	client := host.w.player(name, "").joinRoom(host.Code())
	host.expect(room.EventConnected, id)
	return client
}

func (o *occupant) within(d time.Duration) (room.Event, bool) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	for event := range o.Events(ctx) {
		return event, true
	}
	return room.Event{}, false
}

func (o *occupant) expect(kind room.EventKind, from int32) room.Event {
	o.w.Helper()
	event, _ := o.within(time.Minute)
	if event.Kind != kind || event.From != from {
		o.w.Fatalf("%s got %v from %d (%.20q, %v), want %v from %d",
			o.name, event.Kind, event.From, event.Data, event.Err, kind, from)
	}
	return event
}

func (o *occupant) skipTo(kind room.EventKind) {
	o.w.Helper()
	for event, ok := o.within(time.Minute); event.Kind != kind; event, ok = o.within(time.Minute) {
		if !ok {
			o.w.Fatalf("%s never got %v", o.name, kind)
		}
	}
}

// say sends to the other side: a host to all its clients, and a client to its host.
func (o *occupant) say(data []byte, delivery pipe.Delivery) {
	o.w.Helper()
	if o.IsHost() {
		o.w.must(o.Broadcast(data, delivery))
	} else {
		o.w.must(o.SendToHost(data, delivery))
	}
}

// expectNumbers takes the messages numbered from 0 up to count, in order.
func (o *occupant) expectNumbers(from int32, count int) {
	o.w.Helper()
	for n := range count {
		if got := numberOf(o.expect(room.EventMessage, from).Data); got != n {
			o.w.Fatalf("%s got message %d, want %d", o.name, got, n)
		}
	}
}

func (o *occupant) hearsNothing() {
	o.w.Helper()
	if event, ok := o.within(3 * time.Second); ok {
		o.w.Fatalf("%s got %v from %d (%v), want nothing", o.name, event.Kind, event.From, event.Err)
	}
}
