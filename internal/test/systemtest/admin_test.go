package systemtest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
	"github.com/culvert/culvert/sdk/room"
)

func (w *world) wantMatches(path string, want ...string) {
	w.Helper()
	var reply struct {
		Matches []struct {
			App, Match string
			Members    int
			Relay      struct{ Region string }
		}
		Unanswered int
	}
	w.must(w.admin(http.MethodGet, path, &reply))
	var got []string
	for _, m := range reply.Matches {
		got = append(got, fmt.Sprint(m.App, " ", m.Match, " ", m.Relay.Region, " ", m.Members))
	}
	if !slices.Equal(got, want) || reply.Unanswered > 0 {
		w.Fatalf("%s: got %q with %d relays unanswered, want %q", path, got, reply.Unanswered, want)
	}
}

func (w *world) wantRooms(query string, want ...string) {
	w.Helper()
	var reply struct{ Rooms []struct{ Code string } }
	w.must(w.admin(http.MethodGet, "/v1/admin/rooms"+query, &reply))
	var got []string
	for _, r := range reply.Rooms {
		got = append(got, r.Code)
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		w.Fatalf("rooms%s: got %q, want %q", query, got, want)
	}
}

func TestOperatorFindsKicksAndEndsInEveryApp(t *testing.T) {
	inRoomFleet(t, func(f *roomFleet) {
		seat := func(p *player, game *gameserver.Client, match, name, region string) *member {
			tickets, err := game.Tickets(f.Context(), gameserver.Request{
				Match: match, Region: region, Members: []gameserver.Member{{Player: p.name, Pipe: name}},
			})
			f.must(err)
			return p.joinWith(tickets[0])
		}
		alice := f.player("a/lice", "quic")
		voice, chat := seat(alice, f.game, "duel", "voice", "eu"), seat(alice, f.game, "duel", "chat", "eu")
		seat(f.player("bob", "quic"), f.game, "brawl", "voice", "eu")
		abroad := seat(alice, f.gameServer(brokerIP, otherAPIKey), "duel", "voice", "us")
		time.Sleep(nextReport)
		f.wantMatches("/v1/admin/matches", "first brawl eu 1", "first duel eu 2", "other duel us 1")
		f.wantMatches("/v1/admin/matches?prefix=du", "first duel eu 2", "other duel us 1")
		f.wantMatches("/v1/admin/players/a%2Flice/matches", "first duel eu 2", "other duel us 1")
		f.wantMatches("/v1/admin/players/nobody/matches")

		f.must(f.admin(http.MethodDelete, "/v1/admin/apps/first/matches/duel/players/a%2Flice", nil))
		f.wantErr(voice.skipTo(sdk.EventClosed).Err, pipe.ErrKicked)
		f.wantErr(chat.skipTo(sdk.EventClosed).Err, pipe.ErrKicked)
		f.wantMatches("/v1/admin/players/a%2Flice/matches", "other duel us 1")
		f.must(f.admin(http.MethodDelete, "/v1/admin/apps/other/matches/duel", nil))
		f.wantErr(abroad.skipTo(sdk.EventClosed).Err, pipe.ErrMatchEnded)
		f.wantMatches("/v1/admin/matches", "first brawl eu 1")

		f.killBroker()
		f.startEmptyBroker()
		time.Sleep(5 * time.Second)
		f.wantMatches("/v1/admin/matches", "first brawl eu 1")
	})
}

func TestOperatorSeesAndEndsEveryRoom(t *testing.T) {
	inRoomFleet(t, func(f *roomFleet) {
		f.wantRooms("") // though both relays hold spare codes
		private, listed := f.hostAt(relayIP), f.listedHostAt(usRoomRelayIP)
		client, path := private.admit("bob", 1), "/v1/admin/rooms/"+private.Code()
		time.Sleep(nextReport)
		f.wantRooms("", private.Code(), listed.Code())
		f.wantRooms("?prefix="+strings.ToLower(private.Code()), private.Code())
		f.wantRooms("?prefix="+listed.Code()[:6], listed.Code())
		var state heartbeat.RoomState
		if f.must(f.admin(http.MethodGet, path, &state)); !state.HasHost || !slices.Equal(state.Clients, []int32{1}) {
			f.Fatalf("the room is %+v", state)
		}

		f.must(f.admin(http.MethodDelete, path+"/clients/1", nil))
		client.skipTo(room.EventClosed)
		private.expect(room.EventDisconnected, 1)
		f.must(f.admin(http.MethodDelete, path, nil))
		private.skipTo(room.EventClosed)
		time.Sleep(nextReport)
		f.wantRooms("", listed.Code())
		f.wantErr(f.admin(http.MethodGet, path, nil), api.ErrUnknownRoom)
		f.must(f.admin(http.MethodDelete, path, nil))

		doomed := f.hostAt(relayIP)
		time.Sleep(nextReport)
		f.killRelay()
		time.Sleep(5 * time.Second)
		f.wantRooms("", listed.Code())
		f.wantErr(f.admin(http.MethodDelete, "/v1/admin/rooms/"+doomed.Code(), nil), api.ErrUnavailable)
	})
}

func TestRelaysReportWhatTheyCarry(t *testing.T) {
	withRooms(t, func(w *world) {
		usage := func() api.RelayUsage {
			time.Sleep(2 * nextReport)
			var list api.RelayList
			w.must(w.admin(http.MethodGet, "/v1/relays", &list))
			return list.Relays[0].Usage
		}
		alice, bob := w.pair("quic", "websocket")
		w.must(alice.Broadcast(make([]byte, 100_000), pipe.Reliable))
		capped := w.player("dave", "quic").joinWith(w.ticketFor(gameserver.Member{Player: "dave", Pipe: "cam", BytesPerSecond: 1000}))
		host := w.player("host", "").hostRoom(4)
		for range 100 {
			w.must(capped.Broadcast(make([]byte, 970), pipe.Unreliable))
			time.Sleep(10 * time.Millisecond)
		}
		host.admit("carol", 1).say(make([]byte, 50_000), pipe.Reliable)
		busy := usage()
		if busy.Matches != 1 || busy.Rooms != 1 || busy.BytesIn/20_000 != 12 || busy.BytesOut < 150_000 || busy.Drops["over_rate"] == 0 {
			w.Fatalf("usage is %+v", busy)
		}
		w.must(alice.Close())
		w.must(bob.Close())
		w.must(capped.Close())
		w.must(host.Close())
		if idle := usage(); idle.Matches+idle.Rooms != 0 || idle.BytesIn/20_000 != 12 ||
			idle.Drops["over_rate"] != busy.Drops["over_rate"] || !idle.At.After(busy.At) {
			w.Fatalf("usage went from %+v to %+v", busy, idle)
		}
	})
}
