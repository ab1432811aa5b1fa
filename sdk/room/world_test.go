package room_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk/room"
)

const (
	key        = "key"
	adminToken = "admin"
)

// world is a relay and its players' machine, on a simulated network and clock.
type world struct {
	*testing.T
	server, players *simnet.Host
	config          room.Config
	admin           *brokerclient.Client
}

func inWorld(t *testing.T, test func(w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		network := simnet.New(1)
		t.Cleanup(network.Close)
		w := &world{T: t, server: network.Host("10.0.0.1"), players: network.Host("10.0.0.2")}
		w.players.SetLink(simnet.Link{Delay: 10 * time.Millisecond}, simnet.Link{Delay: 10 * time.Millisecond})
		w.config = room.Config{Address: "10.0.0.1:7770", Key: key, Network: w.players}

		server, err := relay.New(relay.Config{
			Bind: "10.0.0.1", Network: w.server, Logger: slog.New(slog.DiscardHandler),
			Rooms: &relay.RoomConfig{
				ConnectionKey: key, AdminToken: adminToken, Port: relay.DefaultRoomPort, HTTPPort: relay.DefaultRoomHTTPPort,
			},
		})
		w.must(err)
		ctx, stop := context.WithCancel(context.Background())
		stopped := make(chan error)
		go func() { stopped <- server.Run(ctx) }()
		t.Cleanup(func() { stop(); w.must(<-stopped) })

		w.admin, err = brokerclient.New(brokerclient.Config{URL: server.RoomAPIURL(), AllowPlaintext: true, Network: w.server})
		w.must(err)
		t.Cleanup(w.admin.Close)
		test(w)
	})
}

func (w *world) must(err error) {
	w.Helper()
	w.wantError(err, nil)
}

func (w *world) wantError(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got error %v, want %v", err, want)
	}
}

func (w *world) keep(r *room.Room, err error) *room.Room {
	w.Helper()
	w.must(err)
	w.Cleanup(func() { _ = r.Close() })
	return r
}

func (w *world) join(code string) *room.Room {
	w.Helper()
	return w.keep(room.Join(w.Context(), w.config, code))
}

// pair returns a room for two clients, with client 1 in it.
func (w *world) pair() (host, client *room.Room) {
	w.Helper()
	host = w.keep(room.Host(w.Context(), w.config, 2))
	client = w.join(host.Code())
	w.expect(host, room.Event{Kind: room.EventConnected, From: 1})
	return host, client
}

func (w *world) persistentRoom() (code string) {
	w.Helper()
	var created struct{ Code string }
	w.must(w.admin.Do(w.Context(), http.MethodPost, "/rooms", adminToken, struct{}{}, &created))
	return created.Code
}

func (w *world) delete(path, token string) {
	w.Helper()
	w.must(w.admin.Do(w.Context(), http.MethodDelete, path, token, nil, nil))
}

func (w *world) next(r *room.Room) room.Event {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	for event := range r.Events(ctx) {
		return event
	}
	w.Fatal("no event came")
	return room.Event{}
}

func (w *world) expect(r *room.Room, events ...room.Event) {
	w.Helper()
	for _, want := range events {
		if got := w.next(r); !reflect.DeepEqual(got, want) {
			w.Fatalf("got %v from %d (%v, %d bytes, error %v), want %v from %d (%v, %d bytes)",
				got.Kind, got.From, got.Delivery, len(got.Data), got.Err, want.Kind, want.From, want.Delivery, len(want.Data))
		}
	}
}

// expectClosed also checks that the close is reported only once.
func (w *world) expectClosed(r *room.Room, reason error) {
	w.Helper()
	event := w.next(r)
	if event.Kind != room.EventClosed {
		w.Fatalf("got %v, want the close", event.Kind)
	}
	w.wantError(event.Err, reason)
	w.wantError(r.Err(), reason)
	<-r.Done()
	for event := range r.Events(w.Context()) {
		w.Fatalf("got %v after the close", event.Kind)
	}
}
