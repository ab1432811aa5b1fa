package systemtest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
	"github.com/culvert/culvert/sdk/room"
)

func (w *world) relayOf(match string) string {
	w.Helper()
	ticket, err := w.game.Ticket(w.Context(), match, gameserver.Member{Player: "someone", Pipe: "voice"})
	w.must(err)
	host, _, _ := net.SplitHostPort(ticket.Relay.ID)
	return host
}

func (w *world) wantRelay(match, want string) {
	w.Helper()
	if got := w.relayOf(match); got != want {
		w.Fatalf("match %q is on %s, want %s", match, got, want)
	}
}

func (w *world) admin(method, path string, out any) error {
	return w.caller(brokerURL(brokerIP), w.brokerPin).Do(w.Context(), method, path, adminToken, nil, out)
}

// longestGap has one member speak until the returned function says how long the other went without hearing it.
func (w *world) longestGap(from, to *member) func() time.Duration {
	var longest time.Duration
	last := time.Now()
	stopSpeaking := from.speak(voiceInterval, 100)
	stopListening := w.spawn(func(ctx context.Context) {
		for event := range to.Events(ctx) {
			if event.Kind == sdk.EventMessage {
				longest, last = max(longest, time.Since(last)), time.Now()
			}
		}
	})
	return func() time.Duration {
		stopListening()
		stopSpeaking()
		return max(longest, time.Since(last))
	}
}

func TestManyClientsReturnSpreadOut(t *testing.T) {
	t.Parallel()
	const crowd = 500 // a smaller one spreads less, so only this one is held to that
	clients := fewerWhenRacing(crowd)
	inWorld(t, func(w *world) {
		var members []*member
		for n := range clients {
			name := fmt.Sprint(n)
			members = append(members, w.player(name, transportNames[n%2]).join(fmt.Sprint("pipe ", n/4)))
		}
		w.killRelay()
		w.startRelay(w.relayConfig())
		restarted := time.Now()
		returns := make([]time.Duration, clients)
		var watching sync.WaitGroup
		for n, m := range members {
			watching.Go(func() {
				m.skipTo(sdk.EventRejoined)
				returns[n] = time.Since(restarted)
			})
		}
		watching.Wait()
		for _, from := range returns {
			together := 0
			for _, other := range returns {
				if from <= other && other < from+100*time.Millisecond {
					together++
				}
			}
			if from > 15*time.Second || together >= crowd/2 {
				w.Fatalf("%d clients returned within 100 ms, %v after the restart", together, from)
			}
		}
	})
}

func TestRefusedClientBacksOff(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice := w.player("alice", "websocket").join("voice")
		w.killRelay()
		time.Sleep(10 * time.Second)
		before := alice.host.Stats().PacketsSent
		time.Sleep(time.Minute)
		if sent := alice.host.Stats().PacketsSent - before; sent == 0 || sent > 3*60 {
			w.Fatalf("%d packets were sent in a minute of refusals", sent)
		}
	})
}

func TestBrokerComesBackWithAnEmptyStore(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "websocket")
		offline := w.player("carol", "quic").join("voice")
		gap := w.longestGap(alice, bob)
		w.startRelay(w.relayAt(spareIP, "eu"))
		w.killBroker()
		offline.unplug()
		time.Sleep(time.Minute)
		w.startBroker()
		for range 20 {
			w.wantRelay("match", relayIP)
		}
		offline.plugIn()
		offline.skipTo(sdk.EventRejoined)
		if members := w.describe().Members; len(members) != 3 {
			w.Fatalf("the members are %v", members)
		}
		if got := gap(); got > 2*voiceInterval {
			w.Fatalf("play paused for %v", got)
		}
	})
}

func TestUnusedMatchAndDeadRelayAreForgotten(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		w.ticket("alice", "voice")
		state := func() string {
			var list api.RelayList
			w.must(w.admin(http.MethodGet, "/v1/relays", &list))
			if len(list.Relays) == 0 {
				return "forgotten"
			}
			return list.Relays[0].State
		}
		time.Sleep(api.DefaultTTL + 10*time.Minute - 5*time.Second)
		w.describe()
		time.Sleep(5 * time.Second)
		_, err := w.game.Match(w.Context(), "match")
		w.wantErr(err, api.ErrUnknownMatch)

		w.killRelay()
		for _, step := range []struct {
			after time.Duration
			want  string
		}{{0, "ready"}, {4 * time.Second, "dead"}, {10 * time.Minute, "forgotten"}} {
			if time.Sleep(step.after); state() != step.want {
				w.Fatalf("the relay is %s, want %s", state(), step.want)
			}
		}
	})
}

func TestFailoverPrefersTheRegionAndMayBeKeptInIt(t *testing.T) {
	t.Parallel()
	const farIP = "192.0.2.10"
	inWorld(t, func(w *world) {
		w.wantRelay("free", relayIP)
		tickets, err := w.game.Tickets(w.Context(), gameserver.Request{
			Match: "kept", StayInRegion: true, Members: []gameserver.Member{{Player: "alice", Pipe: "voice"}},
		})
		w.must(err)
		kept, killFirst := w.player("alice", "").joinWith(tickets[0]), w.killRelay
		w.startRelay(w.relayAt(farIP, "us"))
		w.startRelay(w.relayAt(spareIP, "eu"))
		killFirst()
		kept.skipTo(sdk.EventRejoined)
		time.Sleep(4 * time.Second) // a match with no member to report the loss waits for the relay's silence
		w.wantRelay("free", spareIP)

		w.killRelay()
		time.Sleep(time.Minute)
		w.wantRelay("free", farIP)
		kept.expect(sdk.EventReconnecting, "")
		kept.hearsNothing()
		w.startRelay(w.relayConfig())
		kept.expect(sdk.EventRejoined, "")
	})
}

// cuttable is a network whose outgoing TCP connections can be lost in silence.
type cuttable struct {
	transport.Network
	dialler *simnet.Host
}

func (c cuttable) Dial(ctx context.Context, address string) (net.Conn, error) {
	return c.dialler.Dial(ctx, address)
}

func TestSplitHealsWhenTheRelayHearsFromABroker(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		config, uplink := w.relayConfig(), w.net.Host(w.nextIP())
		config.Network = cuttable{config.Network, uplink}
		w.startRelay(config)
		alice, bob := w.pair("quic", "websocket")
		w.startRelay(w.relayAt(spareIP, "eu"))

		uplink.SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		time.Sleep(10 * time.Second)
		alice.says("the players still reach it")
		bob.hears("alice", "the players still reach it")
		w.wantErr(w.game.Mute(w.Context(), "match", "bob", "voice"), api.ErrUnconfirmed)
		carol := w.player("carol", "").join("voice")
		carol.hearsNothing()

		uplink.SetLink(simnet.Link{}, simnet.Link{})
		restored := time.Now()
		carol.skipTo(sdk.EventJoined)
		carol.skipTo(sdk.EventJoined)
		if took := time.Since(restored); took > 3*time.Second || carol.Members()[1].Permissions.Send {
			w.Fatalf("the split lasted %v more, and the members are %v", took, carol.Members())
		}
	})
}

func TestDrainLetsMatchesRunAndThenMovesThem(t *testing.T) {
	t.Parallel()
	const timeout = 30 * time.Second
	for _, how := range []string{"shutdown", "admin"} {
		t.Run(how, func(t *testing.T) {
			emptyWorld(t, func(w *world) {
				w.startBroker()
				config := w.relayConfig()
				config.DrainTimeout, config.Rooms = timeout, roomConfig()
				draining, stopped := w.runRelay(config)
				alice, bob := w.pair("quic", "websocket")
				host := w.player("host", "").hostRoom(2)
				gap := w.longestGap(alice, bob)
				w.startRelay(w.relayAt(spareIP, "eu"))

				if how == "shutdown" {
					draining.Shutdown()
					time.Sleep(10 * time.Millisecond)
				} else {
					w.must(w.admin(http.MethodPost, drainPath(draining), nil))
				}
				for n := range 20 {
					w.wantRelay(fmt.Sprint("new ", n), spareIP)
				}
				time.Sleep(timeout / 2)
				w.wantRelay("match", relayIP)
				w.player("late", "").join("voice")
				host.admit("late", 1)
				if _, err := room.Host(w.Context(), host.roomConfig(), 1); err == nil || draining.Ready() == nil {
					w.Fatal("a draining relay took a room, or says that it is ready")
				}

				time.Sleep(timeout)
				if got := gap(); got > 500*time.Millisecond || len(w.describe().Members) != 3 {
					w.Fatalf("the move cost %v, and left %v", got, w.describe().Members)
				}
				w.wantRelay("match", spareIP)
				if stays := how == "admin"; stopped.Load() == stays || (host.Err() == nil) != stays {
					w.Fatalf("stopped is %v, and the room's error %v", stopped.Load(), host.Err())
				}
			})
		})
	}
}

func drainPath(r *relay.Relay) string { return "/v1/relays/" + url.PathEscape(r.Info().ID) + "/drain" }

// runRelay is startRelay for a relay that may stop by itself.
func (w *world) runRelay(config relay.Config) (_ *relay.Relay, stopped *atomic.Bool) {
	r, err := relay.New(config)
	w.must(err)
	stopped = new(atomic.Bool)
	w.spawn(func(ctx context.Context) {
		w.must(r.Run(ctx))
		stopped.Store(true)
	})
	<-r.Registered()
	return r, stopped
}

func TestDrainCanBeUndoneUnlessItIsAShutdown(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		r, stopped := w.runRelay(w.relayConfig())
		alice := w.player("alice", "").join("voice")
		newMatch := func(name string) error {
			time.Sleep(2 * time.Second)
			_, err := w.game.Ticket(w.Context(), name, gameserver.Member{Player: "bob", Pipe: "voice"})
			return err
		}
		w.wantErr(w.admin(http.MethodPost, "/v1/relays/nobody/drain", nil), api.ErrNotFound)
		w.wantErr(w.caller(brokerURL(brokerIP), w.brokerPin).Do(w.Context(), http.MethodPost, drainPath(r), apiKey, nil, nil),
			api.ErrUnauthorized)
		w.must(w.admin(http.MethodPost, drainPath(r), nil))
		w.wantErr(newMatch("first"), api.ErrNoRelay)
		w.must(w.admin(http.MethodDelete, drainPath(r), nil))
		w.must(newMatch("second"))
		time.Sleep(relay.DefaultDrainTimeout)
		alice.hearsNothing()

		r.Shutdown()
		if w.admin(http.MethodDelete, drainPath(r), nil) == nil {
			w.Fatal("a shutdown was said to be undone")
		}
		w.wantErr(newMatch("third"), api.ErrNoRelay)
		w.must(alice.Close())
		if time.Sleep(time.Second); !stopped.Load() {
			w.Fatal("an empty relay did not stop")
		}
		w.wantErr(alice.Err(), pipe.ErrLeft)
	})
}

func TestDrainedRelayKeepsAMatchWithNowhereToGo(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "websocket")
		w.must(w.admin(http.MethodPost, drainPath(w.relay), nil))
		time.Sleep(relay.DefaultDrainTimeout)
		w.talkAgain(alice, bob)
		bob.hearsNothing()

		w.startRelay(w.relayAt(spareIP, "us"))
		w.wantRelay("match", spareIP)
		bob.skipTo(sdk.EventRejoined)
	})
}

func TestFullRelayKeepsItsMatchesAndTakesNoMore(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		config := w.relayConfig()
		config.Capacity, config.Limits.MaxAppShare = 2, 100
		w.startRelay(config)
		w.pair("quic", "quic")
		time.Sleep(2 * time.Second)
		w.player("carol", "").join("voice")
		_, err := w.game.Ticket(w.Context(), "new", gameserver.Member{Player: "bob", Pipe: "voice"})
		w.wantErr(err, api.ErrNoRelay)
	})
}
