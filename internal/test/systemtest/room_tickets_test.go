package systemtest

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
	"github.com/culvert/culvert/sdk/room"
)

func roomMember(player, name string, id int32) api.RoomMember {
	return api.RoomMember{Member: api.Member{Player: player, Pipe: name}, VirtualClientID: id}
}

func (host *occupant) ticketFor(player string, id int32) sdk.Ticket {
	host.w.Helper()
	tickets, err := host.Tickets(host.w.Context(), roomMember(player, "voice", id))
	host.w.must(err)
	return tickets[0]
}

func (w *world) caller(url, pin string) *brokerclient.Client {
	client, err := brokerclient.New(brokerclient.Config{URL: url, Pin: pin, AllowPlaintext: true, Network: w.net.Host(gameIP)})
	w.must(err)
	w.Cleanup(client.Close)
	return client
}

func (w *world) roomAPI() *brokerclient.Client { return w.caller(w.relay.RoomAPIURL(), "") }

// renewer spends a ticket, and returns a function that tries to renew it.
func (p *player) renewer(ticket sdk.Ticket) func() error {
	c := p.dialRaw(ticket.Relay, "websocket")
	c.send(hello, frame.Join{Channel: 1, Window: frame.MinWindow, Token: ticket.Token, Signature: room.SignTicket(ticket).Signature})
	joined, err := frame.ParseJoined(c.skipTo(frame.TypeJoined))
	p.w.must(err)
	broker := p.w.caller(ticket.Broker, ticket.BrokerPin)
	return func() error {
		_, err := broker.Renew(p.w.Context(), joined.Renewal, "")
		return err
	}
}

func TestRoomsPlayersTalkUntilTheyLeaveIt(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		host := w.player("host", "websocket").hostRoom(4)
		bob, carol, dave := host.admit("bob", 1), host.admit("carol", 2), host.admit("dave", 3)
		hostVoice := host.joinWith(host.ticketFor("host", 0))
		bobVoice, carolVoice := bob.joinWith(host.ticketFor("bob", 1)), carol.joinWith(host.ticketFor("carol", 2))
		renewDave, unused := dave.renewer(host.ticketFor("dave", 3)), host.ticketFor("bob", 1)
		bobVoice.says("hello")
		if got := hostVoice.skipTo(sdk.EventMessage); got.From != "bob" {
			w.Fatalf("the host heard %s", got.From)
		}
		w.must(renewDave())

		// A room's pipe comes back like any other.
		host.host.CutTCP()
		hostVoice.skipTo(sdk.EventRejoined)

		w.must(errors.Join(host.Kick(1), host.Kick(3), carol.Close()))
		w.wantCause(bobVoice.skipTo(sdk.EventClosed).Err, pipe.ErrKicked)
		w.wantCause(carolVoice.skipTo(sdk.EventClosed).Err, pipe.ErrKicked)
		bob.refused(unused, pipe.ErrKicked)
		time.Sleep(1100 * time.Millisecond)
		w.wantErr(renewDave(), pipe.ErrKicked)

		// A kick is no ban, and a return revives no old ticket.
		bob = bob.joinRoom(host.Code())
		bobVoice = bob.joinWith(host.ticketFor("bob", 4))
		bob.refused(unused, pipe.ErrKicked)

		renewHost := host.renewer(host.ticketFor("another name", 0))
		w.must(host.Close())
		w.wantCause(hostVoice.skipTo(sdk.EventClosed).Err, pipe.ErrMatchEnded)
		w.wantCause(bobVoice.skipTo(sdk.EventClosed).Err, pipe.ErrMatchEnded)
		time.Sleep(1100 * time.Millisecond)
		w.wantErr(renewHost(), pipe.ErrMatchEnded)
	})
}

func TestRoomsPipeOutlivesAHostMigration(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		var created struct{ Code string }
		w.must(w.roomAPI().Do(w.Context(), http.MethodPost, "/rooms", adminToken, struct{}{}, &created))
		first := w.player("first", "").joinRoom(created.Code)
		heir, other := w.player("heir", "websocket").joinRoom(created.Code), w.player("other", "").joinRoom(created.Code)
		firstVoice := first.joinWith(first.ticketFor("first", 0))
		heirVoice, otherVoice := heir.joinWith(first.ticketFor("heir", 2)), other.joinWith(first.ticketFor("other", 3))
		oldToken := first.HostToken()

		w.must(first.Close())
		heir.skipTo(room.EventPromoted)
		w.wantCause(firstVoice.skipTo(sdk.EventClosed).Err, pipe.ErrKicked)
		time.Sleep(15 * time.Minute)
		heir.host.CutTCP()
		heirVoice.skipTo(sdk.EventRejoined)
		heirVoice.says("still here")
		otherVoice.skipTo(sdk.EventMessage)

		late := w.player("late", "").joinRoom(created.Code)
		if got := len(late.joinWith(heir.ticketFor("late", 4)).Members()); got != 2 {
			w.Fatalf("the new host's ticket leads to a pipe of %d others", got)
		}
		w.wantErr(w.askForRoomTickets(created.Code, oldToken, roomMember("first", "voice", 0)), api.ErrUnauthorized)

		w.must(w.roomAPI().Do(w.Context(), http.MethodDelete, "/rooms/"+created.Code, adminToken, nil, nil))
		w.wantCause(heirVoice.skipTo(sdk.EventClosed).Err, pipe.ErrMatchEnded)
	})
}

func (w *world) askForRoomTickets(code, token string, members ...api.RoomMember) error {
	return w.roomAPI().Do(w.Context(), http.MethodPost, "/rooms/"+code+"/tickets", token,
		api.RoomTokenRequest{Members: members}, new(api.TokenReply))
}

func TestRoomsMatchIsItsOwn(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		host, rival := w.player("host", "").hostRoom(1), w.player("rival", "").hostRoom(1)
		w.wantErr(w.askForRoomTickets(host.Code(), rival.HostToken(), roomMember("spy", "voice", 0)), api.ErrUnauthorized)
		w.must(w.askForRoomTickets(host.Code(), adminToken, roomMember("host", "voice", 0)))

		ticket := host.ticketFor("host", 0)
		if ticket.App != grant.RoomApp || ticket.Match != host.Code() {
			w.Fatalf("the ticket is for match %q of app %q", ticket.Match, ticket.App)
		}
		voice := host.joinWith(ticket)
		rival.joinWith(rival.ticketFor("rival", 0))
		namesake, err := w.game.Ticket(w.Context(), host.Code(), gameserver.Member{Player: "spy", Pipe: "voice"})
		w.must(err)
		w.player("spy", "").joinWith(namesake)
		voice.hearsNothing()
	})
}

func TestRoomsMatchNeverMoves(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		host := w.player("host", "").hostRoom(1)
		voice, kill := host.joinWith(host.ticketFor("host", 0)), w.killRelay
		w.startRelay(w.relayAt(spareIP, "eu"))

		w.net.Host(relayIP).SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		time.Sleep(10 * time.Second)
		w.net.Host(relayIP).SetLink(simnet.Link{}, simnet.Link{})
		voice.hearsNothing()

		kill()
		w.startRoomRelay()
		w.wantCause(voice.skipTo(sdk.EventClosed).Err, pipe.ErrMatchEnded)
	})
}

func TestRoomTicketLimits(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		host := w.player("host", "").hostRoom(1)
		host.admit("client", 1)
		ask := func(members ...api.RoomMember) error {
			_, err := host.Tickets(w.Context(), members...)
			return err
		}
		many := func(players, pipes int, id int32) (members []api.RoomMember) {
			for n := range players * pipes {
				members = append(members, roomMember(fmt.Sprint(id, "/", n/pipes), fmt.Sprint(n%pipes), id))
			}
			return members
		}
		direct := roomMember("host", "voice", 0)
		direct.Direct = true
		w.wantErr(ask(direct), pipe.ErrNotPermitted)
		w.wantText(ask(roomMember("ghost", "voice", 7)).Error(), "members[0].virtualClientId")
		w.wantErr(ask(many(65, 1, 0)...), pipe.ErrLimitReached)
		w.wantErr(ask(many(1, 9, 0)...), pipe.ErrLimitReached)

		// Those refusals counted for nothing, and a player who leaves makes room.
		w.must(ask(many(64, 8, 1)...))
		w.wantErr(ask(many(1, 1, 0)...), pipe.ErrLimitReached)
		w.must(host.Kick(1))
		time.Sleep(time.Second)
		w.must(ask(many(64, 8, 0)...))
		w.wantErr(ask(many(64, 8, 0)...), pipe.ErrRateLimited)
	})
}

func TestRoomsAloneHaveNoTickets(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startRelay(relay.Config{Bind: relayIP, Network: w.net.Host(relayIP), Logger: quiet, Rooms: roomConfig()})
		_, err := w.player("host", "").hostRoom(1).Tickets(w.Context(), roomMember("host", "voice", 0))
		if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Status != http.StatusConflict {
			w.Fatalf("got %v", err)
		}
	})
}

func TestAnEavesdropperCannotEnterARoomsPipes(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		host := w.player("host", "").hostRoom(4)
		bob, eve := host.admit("bob", 1), host.admit("eve", 2)
		overheard, another := host.ticketFor("bob", 1), room.SignTicket(host.ticketFor("eve", 2))
		for _, signature := range []string{"", another.Signature} {
			c := eve.dialRaw(overheard.Relay, "websocket")
			c.send(hello, frame.Join{Channel: 1, Window: frame.MinWindow, Token: overheard.Token, Signature: signature})
			ended, err := frame.ParseEnded(c.skipTo(frame.TypeEnded))
			w.must(err)
			w.wantCause(ended.Cause, pipe.ErrTokenInvalid)
		}
		bob.joinWith(overheard)

		w.wantErr(w.askForRoomTickets(host.Code(), host.HostToken(), roomMember("eve", "voice", 2)), api.ErrUnauthorized)
		w.wantErr(w.roomAPI().Do(w.Context(), http.MethodPatch, "/rooms/"+host.Code()+"/players/eve?pipe=voice", host.HostToken(),
			api.PermissionChange{Receive: new(true)}, nil), api.ErrUnauthorized)
		w.must(host.SetPermissions(w.Context(), "eve", "voice", api.PermissionChange{Receive: new(false)}))
		w.must(w.roomAPI().Do(w.Context(), http.MethodDelete, "/rooms/"+host.Code()+"/clients/2", host.HostToken(), nil, nil))
	})
}
