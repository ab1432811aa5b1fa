package webtest

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/room"
)

// roomPage gives a tab the room client, and short ways to take its events and its failures.
const roomPage = `
	Object.assign(window, await import("/room/index.js"), { relay: { url: %s, key: %s }, broker: %s });
	window.next = async () => {
		for await (const e of room.events()) {
			return [e.type, e.from, e.delivery, e.data && new TextDecoder().decode(e.data), e.error?.reason].filter(Boolean).join(" ");
		}
	};
	window.failure = (attempt) => attempt.then(() => "none", (error) => error.reason + ": " + error.message);`

func (t *tab) expectInRoom(events ...string) {
	t.Helper()
	for _, want := range events {
		if got := eval[string](t, "return next()"); got != want {
			t.Fatalf("the tab got %.60q, want %.60q", got, want)
		}
	}
}

func (t *tab) expectRoomFailure(want, attempt string) {
	t.Helper()
	if got := eval[string](t, "return failure("+attempt+")"); !strings.HasPrefix(got, want) {
		t.Fatalf("%s failed with %q, want %q", attempt, got, want)
	}
}

// nativePlayer is in a room by LiteNetLib.
type nativePlayer struct {
	*room.Room
	t *testing.T
}

func (p nativePlayer) expect(kind room.EventKind) room.Event {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), e2e.Patience)
	defer cancel()
	var event room.Event
	for event = range p.Events(ctx) {
		break
	}
	if event.Kind != kind {
		p.t.Fatalf("the native player got %v (%v), want %v", event.Kind, event.Err, kind)
	}
	return event
}

func TestTabInRoomsWithLiteNetLibPlayers(t *testing.T) {
	t.Parallel()
	dev := startDev(t)
	page := newBrowser(t).open(gameSite(t))
	page.exec(roomPage, dev.Stdout.Field("Rooms for web"), connectionKey, dev.url)
	config := room.Config{Address: dev.Stdout.Field("Rooms"), Key: connectionKey}
	deliveries := []pipe.Delivery{pipe.Reliable, pipe.Unreliable, pipe.Sequenced}
	scenario := func(name string, play func(web *tab, native func(*room.Room, error) nativePlayer)) {
		t.Run(name, func(t *testing.T) {
			play(&tab{t, page.ctx}, func(r *room.Room, err error) nativePlayer {
				must(t, err)
				t.Cleanup(func() { _ = r.Close() }) // some have been kicked
				return nativePlayer{r, t}
			})
		})
	}

	scenario("joins and is kicked", func(web *tab, native func(*room.Room, error) nativePlayer) {
		host := native(room.Host(web.Context(), config, 1))
		web.exec("window.room = await joinRoom(%s, relay)", strings.ToLower(host.Code()))
		host.expect(room.EventConnected)
		web.expectRoomFailure("room_full", "joinRoom(room.code, relay)")
		for _, delivery := range deliveries {
			web.exec(`await room.sendToHost("x".repeat(%s), { delivery: %s })`, host.MaxPayload(delivery), delivery.String())
			got := host.expect(room.EventMessage)
			must(web.T, host.Send(got.From, got.Data, got.Delivery))
			web.expectInRoom("message " + delivery.String() + " " + strings.Repeat("x", host.MaxPayload(delivery)))
		}
		must(web.T, host.Kick(1))
		web.expectInRoom("closed kicked")
	})

	scenario("hosts", func(web *tab, native func(*room.Room, error) nativePlayer) {
		code := eval[string](web, "window.room = await hostRoom({ ...relay, maximumClients: 2 }); return room.code")
		client, other := native(room.Join(web.Context(), config, code)), native(room.Join(web.Context(), config, code))
		web.expectInRoom("connected 1", "connected 2")
		web.exec("await room.kick(2)")
		web.expectInRoom("disconnected 2")
		other.expect(room.EventClosed)
		for _, delivery := range deliveries {
			web.exec(`await room.broadcast("hello", { delivery: %s })`, delivery.String())
			got := client.expect(room.EventMessage)
			must(web.T, client.SendToHost(got.Data, got.Delivery))
			web.expectInRoom("message 1 " + delivery.String() + " hello")
		}
		ticket := eval[sdk.Ticket](web, `return (await room.tickets([{ player: "bob", pipe: "voice", virtualClientId: 1 }]))[0]`)
		voice := sdk.NewClient(sdk.Config{})
		_, err := voice.Join(web.Context(), ticket)
		must(web.T, err)
		web.exec(`await room.setPermissions("bob", { send: false }, { pipe: "voice" })`)
		own := eval[sdk.Ticket](web, `return (await room.tickets([{ player: "host", pipe: "voice" }]))[0]`)
		if _, err := voice.Join(web.Context(), own); !errors.Is(err, pipe.ErrTokenInvalid) {
			web.Fatalf("another program spent the page's ticket: %v", err)
		}
		web.exec(`const { Client } = await import("/index.js"); await (await new Client().join(%s)).close()`, own)
		must(web.T, voice.Close())
		web.exec(`void room.send(1, "goodbye"); await room.close()`)
		client.expect(room.EventMessage)
		client.expect(room.EventClosed)
	})

	scenario("is promoted", func(web *tab, native func(*room.Room, error) nativePlayer) {
		operator, err := brokerclient.New(brokerclient.Config{URL: dev.Stdout.Field("Room API")})
		must(web.T, err)
		defer operator.Close()
		var created struct{ Code string }
		must(web.T, operator.Do(web.Context(), http.MethodPost, "/rooms", adminToken, struct{}{}, &created))
		first := native(room.Join(web.Context(), config, created.Code))
		web.exec("window.room = await joinRoom(%s, relay)", created.Code)
		last := native(room.Join(web.Context(), config, created.Code))
		must(web.T, first.Close())
		web.expectInRoom("hostUnavailable", "promoted", "connected 3")
		last.expect(room.EventHostUnavailable)
		last.expect(room.EventHostAvailable)
		must(web.T, last.SendToHost([]byte("hail"), pipe.Reliable))
		web.expectInRoom("message 3 reliable hail")
		must(web.T, operator.Do(web.Context(), http.MethodDelete, "/rooms/"+created.Code, adminToken, nil, nil))
		web.expectInRoom("closed room_closed")
	})

	scenario("is told what is wrong", func(web *tab, _ func(*room.Room, error) nativePlayer) {
		web.expectRoomFailure("wrong_key", `joinRoom("K7M2QX9P", { ...relay, key: "another game" })`)
		web.expectRoomFailure("unknown_room", `joinRoom("K7M2QX9P", relay)`)
		web.expectRoomFailure("unreachable", `joinRoom("K7M2QX9P", { ...relay, url: relay.url + "/elsewhere" })`)
	})

	scenario("finds a room at the broker", func(web *tab, native func(*room.Room, error) nativePlayer) {
		host := native(room.Host(web.Context(), config, 1))
		web.await("await findRoom(broker, %s).catch(() => null) === relay.url", host.Code())
		web.expectRoomFailure("unknown_room", `findRoom(broker, "no/code")`)
	})
}
