package systemtest

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// promptly checks that an order of the game server's is felt within two seconds.
func (w *world) promptly(order error, felt func()) {
	w.Helper()
	w.must(order)
	began := time.Now()
	if felt(); time.Since(began) > 2*time.Second {
		w.Fatalf("it took %v", time.Since(began))
	}
}

func (m *member) closesFor(reason pipe.Reason) {
	m.w.Helper()
	m.w.wantCause(m.skipTo(sdk.EventClosed).Err, reason)
}

func (w *world) describe() api.Match {
	w.Helper()
	match, err := w.game.Match(w.Context(), "match")
	w.must(err)
	return match
}

func TestMatchShowsItsMembersAndTheirLinks(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "websocket")
		alice.join("alice/camera")
		bob.host.CutTCP()
		bob.skipTo(sdk.EventRejoined)
		alice.host.SetLink(nearby, simnet.Link{Delay: nearby.Delay, Loss: 0.1, BitsPerSecond: 200_000})
		stop := bob.speak(10*time.Millisecond, 1000)
		time.Sleep(10 * time.Second)
		stop()

		match := w.describe()
		if want := (api.MatchRelay{ID: w.relay.Info().ID, Region: "eu", Answered: true}); match.Relay != want ||
			!slices.Equal(match.Pipes, []string{"alice/camera", "voice"}) || len(match.Members) != 3 {
			w.Fatalf("got %+v", match)
		}
		if link := match.Members[1].Link; link.Transport != "quic" || link.Drops["stale"] == 0 || link.Loss < 0.05 {
			w.Fatalf("alice's link is %+v", link)
		}
		if link := match.Members[2].Link; link.Transport != "websocket" || link.Reconnects != 1 || link.RTTMs != 20 {
			w.Fatalf("bob's link is %+v", link)
		}

		_, err := w.gameServer(brokerIP, otherAPIKey).Match(w.Context(), "match")
		w.wantErr(err, api.ErrUnknownMatch)
		w.killRelay()
		if match := w.describe(); match.Relay.Answered || len(match.Members) > 0 {
			w.Fatalf("a dead relay's match is %+v", match)
		}
	})
}

func TestTeamSwitchAndStraightBack(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		red, mate := w.meet(w.player("alice", ""), w.player("bob", ""), "red")
		lobby, unused := red.join("lobby"), w.ticket("alice", "red")

		w.must(w.game.Kick(w.Context(), "match", "alice", "red"))
		blue := red.join("blue")
		w.must(w.game.Kick(w.Context(), "match", "alice", "blue"))
		again := red.join("red")
		w.promptly(nil, func() { blue.closesFor(pipe.ErrKicked) })
		<-red.Done()
		again.refused(unused, pipe.ErrKicked)

		time.Sleep(5 * time.Second)
		again.says("back")
		mate.skipTo(sdk.EventMessage)
		w.must(errors.Join(again.Err(), lobby.Err()))

		w.promptly(w.game.Kick(w.Context(), "match", "alice", gameserver.AllPipes), func() {
			again.closesFor(pipe.ErrKicked)
			lobby.closesFor(pipe.ErrKicked)
			w.wantErr(mate.skipTo(sdk.EventLeft).Err, pipe.ErrKicked)
		})
	})
}

func TestPlayerKickedWhileOffline(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*world){
		"briefly":            func(*world) { time.Sleep(5 * time.Second) },
		"past the timeout":   func(*world) { time.Sleep(time.Minute) },
		"through a failover": func(w *world) { w.killRelay(); w.startRelay(w.relayAt(spareIP, "us")); time.Sleep(time.Minute) },
		"through a lost store": func(w *world) {
			time.Sleep(time.Minute)
			w.killBroker()
			w.startBroker()
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBuiltInTransports(t, func(w *world, via string) {
				alice := w.player("alice", via).join("voice")
				alice.unplug()
				w.must(w.game.Kick(w.Context(), "match", "alice", gameserver.AllPipes))
				meanwhile(w)
				alice.plugIn()
				alice.closesFor(pipe.ErrKicked)
			})
		})
	}
}

func TestMuteHoldsUntilItIsLifted(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("websocket", "quic")
		chat, early := alice.join("chat"), w.ticket("alice", "voice")
		w.promptly(w.game.Mute(w.Context(), "match", "alice", "voice"), func() {
			alice.expect(sdk.EventPermissions, "alice")
			bob.expect(sdk.EventPermissions, "alice")
		})
		if bob.Members()[0].Permissions.Send || !chat.Self().Permissions.Send {
			w.Fatal("the mute must show, in its own pipe alone")
		}
		stillMuted := func() {
			w.Helper()
			w.wantCause(alice.Broadcast(nil, pipe.Unreliable), pipe.ErrNotPermitted)
		}
		stillMuted()
		alice = alice.joinWith(early)
		stillMuted()

		w.killBroker()
		w.startBroker()
		time.Sleep(2 * time.Second)
		w.killRelay()
		w.startRelay(w.relayAt(spareIP, "eu"))
		alice.skipTo(sdk.EventRejoined)
		stillMuted()
		alice = alice.join("voice")
		stillMuted()

		w.promptly(w.game.Unmute(w.Context(), "match", "alice", "voice"), func() { alice.skipTo(sdk.EventPermissions) })
		time.Sleep(3 * time.Second)
		alice.says("free")
		bob.skipTo(sdk.EventMessage)

		deafen := api.PermissionChange{Receive: new(false)}
		w.promptly(w.game.SetPermissions(w.Context(), "match", "bob", gameserver.AllPipes, deafen), func() {
			bob.expect(sdk.EventPermissions, "bob")
		})
		alice.says("unheard")
		bob.hearsNothing()
	})
}

func TestEndedMatchStaysEndedAndItsNameIsFree(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, unused := w.player("alice", "", w.askTheGame).join("voice"), w.ticket("carol", "voice")
		offline := w.player("bob", "", w.askTheGame).join("voice")
		offline.unplug()
		w.must(w.gameServer(brokerIP, otherAPIKey).EndMatch(w.Context(), "match"))
		w.must(w.game.Mute(w.Context(), "match", "dave", gameserver.AllPipes))
		time.Sleep(3 * time.Second)
		w.must(alice.Err())

		w.promptly(w.game.EndMatch(w.Context(), "match"), func() { alice.closesFor(pipe.ErrMatchEnded) })
		w.must(w.game.EndMatch(w.Context(), "match"))
		w.wantErr(w.game.Mute(w.Context(), "match", "alice", "voice"), api.ErrUnknownMatch)
		w.player("carol", "").refused(unused, pipe.ErrMatchEnded)

		dave := w.player("dave", "").join("voice")
		dave.says("the old match's mute is gone")
		time.Sleep(time.Minute)
		w.killBroker()
		w.startBroker()
		offline.plugIn()
		offline.closesFor(pipe.ErrMatchEnded)
		dave.hearsNothing()
	})
}

func TestMatchEndedAndRemadeAtOnce(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.player("alice", ""), w.player("bob", "")
		var a, b *member
		for round := range 200 {
			w.must(w.game.EndMatch(w.Context(), "match"))
			if round > 0 {
				_ = a.Broadcast([]byte("old"), pipe.Reliable) // its pipe may have closed by now
			}
			a, b = w.meet(alice, bob, "voice")
			a.says(fmt.Sprint(round))
			b.hears("alice", fmt.Sprint(round))
		}
		time.Sleep(15 * time.Minute)
		b.hearsNothing()
		if members := w.describe().Members; len(members) != 2 {
			w.Fatalf("the members are %v", members)
		}
	})
}

func TestNamesInPaths(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		for _, name := range []string{"76561198000000001", "auth0|x:y", "Zoë", "alice/camera", "/", "a/../b", "50% ?#&+", "..."} {
			ticket, err := w.game.Ticket(w.Context(), name, gameserver.Member{Player: name, Pipe: name})
			w.must(err)
			m := w.player(name, "").joinWith(ticket)
			w.promptly(w.game.Kick(w.Context(), name, name, name), func() { m.closesFor(pipe.ErrKicked) })
		}
		w.wantErr(w.game.Kick(w.Context(), "match", "..", ""), api.ErrInvalidRequest)

		w.ticket("alice", "voice")
		call := w.caller(brokerURL(brokerIP), w.brokerPin)
		for _, query := range []string{"?pipe=", "?pipes=voice", "?pipe=a&pipe=b", "?pipe=%zz"} {
			err := call.Do(w.Context(), http.MethodDelete, "/v1/matches/match/players/alice"+query, apiKey, nil, nil)
			w.wantErr(err, api.ErrInvalidRequest)
		}
		patch := func(body any) error {
			return call.Do(w.Context(), http.MethodPatch, "/v1/matches/match/players/alice", apiKey, body, nil)
		}
		w.wantErr(patch(map[string]bool{"sned": false}), api.ErrUnknownField)
		w.wantErr(patch(struct{}{}), api.ErrInvalidRequest)
		w.wantErr(call.Do(w.Context(), http.MethodDelete, "/v1/matches/match", adminToken, nil, nil), api.ErrUnauthorized)
	})
}

func TestUnmutingGivesNoMoreThanTheTicket(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		listener := w.player("alice", "").joinWith(w.ticketFor(gameserver.Member{Player: "alice", Pipe: "voice", Send: new(false)}))
		speaker := listener.joinWith(w.ticketFor(gameserver.Member{Player: "alice", Pipe: "radio", Receive: new(false)}))
		for _, allow := range []bool{false, true} {
			w.must(w.game.SetPermissions(w.Context(), "match", "alice", gameserver.AllPipes, api.PermissionChange{Send: &allow, Receive: &allow}))
		}
		time.Sleep(2 * time.Second)
		if l, s := listener.Self().Permissions, speaker.Self().Permissions; l != (pipe.Permissions{Receive: true}) || s != (pipe.Permissions{Send: true}) {
			w.Fatalf("the listener may %+v, and the speaker %+v", l, s)
		}
		w.promptly(w.game.Unmute(w.Context(), "match", "alice", "voice"), func() { time.Sleep(time.Second) })
		listener.says("now on stage")
	})
}

func TestAnOrderHoldsOnceItIsAnswered(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice := w.player("alice", "quic")
		alice.join("lobby") // so that a join takes one round trip
		for range 3 {
			spare := w.ticket("alice", "voice")
			w.must(w.game.Kick(w.Context(), "match", "alice", "voice"))
			alice.refused(spare, pipe.ErrKicked)
		}
		began := time.Now()
		for n := range 20 {
			w.must(w.game.Mute(w.Context(), "match", fmt.Sprint(n), gameserver.AllPipes))
		}
		if took := time.Since(began); took > 3*time.Second {
			w.Fatalf("20 orders, one after the other, took %v", took)
		}
	})
}

func TestAnOrderForASilentRelayIsUnconfirmedAndHoldsLater(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice := w.player("alice", "").join("voice")
		w.net.Host(relayIP).SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		w.wantErr(w.game.Kick(w.Context(), "match", "alice", "voice"), api.ErrUnconfirmed)
		w.net.Host(relayIP).SetLink(simnet.Link{}, simnet.Link{})
		alice.closesFor(pipe.ErrKicked)
	})
}

func TestAnEndThatIsKnownToHoldNeedsNoRelay(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		setDown := func(down bool) { w.net.Host(relayIP).SetLink(simnet.Link{Down: down}, simnet.Link{Down: down}) }
		alice := w.player("alice", "").join("voice")
		_, err := w.game.Ticket(w.Context(), "confirmed", gameserver.Member{Player: "bob", Pipe: "voice"})
		w.must(err)
		w.must(w.game.EndMatch(w.Context(), "confirmed"))
		setDown(true)
		err = w.game.EndMatch(w.Context(), "match")
		if w.wantErr(err, api.ErrUnconfirmed); strings.Contains(err.Error(), "moves") {
			w.Fatalf("an ended match is said to move: %v", err)
		}
		w.must(w.game.EndMatch(w.Context(), "confirmed"))
		w.must(w.game.Kick(w.Context(), "confirmed", "bob", gameserver.AllPipes))

		setDown(false)
		alice.closesFor(pipe.ErrMatchEnded)
		time.Sleep(3 * time.Second)
		setDown(true)
		w.must(w.game.EndMatch(w.Context(), "match"))
	})
}

func TestTheLogSaysWhyTheRelayRemovedAPlayer(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		var log bytes.Buffer
		w.startBroker()
		config := w.relayConfig()
		config.Logger = slog.New(slog.NewTextHandler(&log, nil))
		w.startRelay(config)
		w.player("alice", "").join("voice")
		w.player("bob", "").join("voice")
		w.must(w.player("carol", "").join("voice").Close())
		w.must(w.game.Kick(w.Context(), "match", "alice", gameserver.AllPipes))
		w.must(w.game.EndMatch(w.Context(), "match"))
		time.Sleep(2 * time.Second)
		w.killRelay()
		for player, cause := range map[string]string{"alice": "kicked", "bob": "match_ended", "carol": "left"} {
			if !regexp.MustCompile("player=" + player + ` .* cause="?` + cause).Match(log.Bytes()) {
				w.Errorf("%s did not go as %s:\n%s", player, cause, &log)
			}
		}
	})
}
