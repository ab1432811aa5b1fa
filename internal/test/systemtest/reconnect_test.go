package systemtest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/internal/test/testserver"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// talkAgain waits until both have rejoined and a message has passed between them.
func (w *world) talkAgain(a, b *member) {
	w.Helper()
	for _, m := range []*member{a, b} {
		m.expect(sdk.EventReconnecting, "")
		m.expect(sdk.EventRejoined, "")
	}
	for len(a.Members()) == 0 {
		a.next()
	}
	a.says("back")
	if got := b.skipTo(sdk.EventMessage); string(got.Data) != "back" {
		w.Fatalf("%s heard %q", b.name, got.Data)
	}
}

func TestPipesComeBackWithTheirRelay(t *testing.T) {
	t.Parallel()
	for _, away := range []time.Duration{0, time.Second, 2500 * time.Millisecond, 8 * time.Second, time.Minute} {
		t.Run(fmt.Sprint("away for ", away), func(t *testing.T) {
			onEachTransport(t, func(w *world, via string) {
				first, second := w.player("alice", via), w.player("bob", via)
				aliceVoice, bobVoice := w.meet(first, second, "voice")
				aliceChat, bobChat := w.meet(first, second, "chat")
				w.killRelay()
				time.Sleep(away)
				returned := time.Now()
				w.startRelay(w.relayConfig())
				w.talkAgain(aliceVoice, bobVoice)
				w.talkAgain(bobChat, aliceChat)
				if took := time.Since(returned); took > 3*time.Second {
					w.Fatalf("it took %v", took)
				}
				w.wantConnections(2)
			})
		})
	}
}

func TestMatchMovesOffADeadRelay(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		alice, bob := w.pair(via, via)
		w.startRelay(w.relayAt(spareIP, "eu"))
		w.net.Host(relayIP).SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		died := time.Now()
		w.talkAgain(alice, bob)
		if took := time.Since(died); took > 5*time.Second {
			w.Fatalf("it took %v", took)
		}
	})
}

// startServe runs a broker and its relay on one machine.
func (w *world) startServe() (kill func()) {
	config := w.relayConfig()
	config.BrokerURL, config.Transports = "", nil
	server, err := testserver.New(w.brokerConfig(relayIP), config)
	w.must(err)
	kill = w.startProcess(relayIP, server.Run)
	<-server.Relay.Registered()
	w.relay, w.brokerPin = server.Relay, server.Broker.Pin()
	if w.game == nil {
		w.game = w.gameServer(relayIP, apiKey)
	}
	return kill
}

func (w *world) askTheGame(config *sdk.Config) {
	config.NewTicket = func(ctx context.Context, old sdk.Ticket) (sdk.Ticket, error) {
		return w.game.Ticket(ctx, old.Match, gameserver.Member{Player: old.Player, Pipe: old.Pipe})
	}
}

func TestRestartOfServeNeedsTheGame(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		kill := w.startServe()
		alice, bob := w.meet(w.player("alice", "quic", w.askTheGame), w.player("bob", "websocket", w.askTheGame), "voice")
		unaided := w.player("carol", "quic").join("chat")
		ended := w.player("dave", "quic", func(config *sdk.Config) {
			config.NewTicket = func(context.Context, sdk.Ticket) (sdk.Ticket, error) {
				return sdk.Ticket{}, fmt.Errorf("the round is over: %w", pipe.ErrMatchEnded)
			}
		}).join("chat")
		stale := w.ticket("erin", "lobby")

		kill()
		time.Sleep(time.Second)
		w.startServe()
		w.talkAgain(alice, bob)
		w.wantCause(unaided.skipTo(sdk.EventClosed).Err, api.ErrUnknownMatch)
		w.wantCause(ended.skipTo(sdk.EventClosed).Err, pipe.ErrMatchEnded)
		w.player("erin", "").refused(stale, pipe.ErrPinMismatch)
		w.player("erin", "", w.askTheGame).joinWith(stale)
	})
}

func TestExpiredTicketIsReplacedByTheGame(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		ticket, errDown := w.ticket("alice", "voice"), errors.New("the game server is down")
		time.Sleep(api.DefaultTTL + time.Minute)
		w.player("alice", "", w.askTheGame).joinWith(ticket)

		_, err := w.player("alice", "", func(config *sdk.Config) {
			config.NewTicket = func(context.Context, sdk.Ticket) (sdk.Ticket, error) { return sdk.Ticket{}, errDown }
		}).client.Join(w.Context(), ticket)
		w.wantErr(err, errDown)
		w.wantErr(err, pipe.ErrTokenExpired)
	})
}

func TestShortOutageLosesNothingReliable(t *testing.T) {
	t.Parallel()
	for _, side := range []int{0, 1} {
		onTransports(t, oneWhenRacing(everyTransport, []string{"quic", sealed}[side]), func(w *world, via string) {
			alice, bob := w.pair(via, via)
			offline := []*member{alice, bob}[side]
			for n := range 1000 {
				w.must(alice.Broadcast(numbered(n, 1000), pipe.Reliable))
			}
			recording := bob.record()
			time.Sleep(60 * time.Millisecond)
			offline.unplug()
			time.Sleep(3 * time.Second)
			offline.plugIn()
			time.Sleep(15 * time.Second)
			if heard := recording.take(); heard.reliableBytes != 1_000_000 || len(heard.others) > 0 {
				w.Fatalf("%d bytes came, and the events %v", heard.reliableBytes, heard.others)
			}
			alice.hearsNothing()
		})
	}
}

func TestFrozenMemberKeepsItsPipe(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(w *world, via string) {
		alice, bob := w.pair(via, via)
		bob.unplug()
		stop := alice.speak(100*time.Millisecond, 100)
		time.Sleep(20 * time.Second)
		stop()
		bob.plugIn()
		bob.says("loaded")
		alice.hears("bob", "loaded")
		alice.hearsNothing()
	})
}

func TestAnOutageThatCostsTheChannelLosesNothing(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		alice, bob := w.pair(via, via)
		bob.unplug()
		long := string(randomBytes(100_000))
		alice.says(long)
		w.wantErr(alice.expect(sdk.EventAway, "bob").Err, pipe.ErrSlowReceiver)
		bob.plugIn()
		bob.expect(sdk.EventReconnecting, "")
		bob.expect(sdk.EventRejoined, "")
		bob.hears("alice", long)
		alice.expect(sdk.EventBack, "bob")
	})
}

func TestLeavingInAGapReportsTheLoss(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, _ := w.pair("quic", "quic")
		alice.unplug()
		alice.says("lost")
		alice.expect(sdk.EventReconnecting, "")
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		err := alice.Leave(ctx)
		w.wantErr(err, context.DeadlineExceeded)
		w.wantText(err.Error(), "up to 1 reliable messages are unconfirmed")
	})
}

func TestLinkCutAfterTheTokenHasExpired(t *testing.T) {
	t.Parallel()
	onTransports(t, oneWhenRacing(transportNames, "websocket"), func(w *world, via string) {
		ticket := w.ticket("alice", "voice")
		alice, bob := w.player("alice", via).joinWith(ticket), w.player("bob", via).join("voice")
		carol := w.player("carol", via).join("voice")
		w.must(alice.Block("dave"))
		time.Sleep(api.DefaultTTL + time.Minute)
		alice.unplug()
		w.must(carol.Close())
		dave := w.player("dave", via).join("voice")
		w.wantCause(alice.skipTo(sdk.EventReconnecting).Err, pipe.ErrTimeout)
		alice.says("kept for afterwards")
		time.Sleep(10 * time.Second)
		alice.plugIn()

		alice.expect(sdk.EventRejoined, "")
		alice.expect(sdk.EventLeft, "carol")
		alice.expect(sdk.EventJoined, "dave")
		if got := bob.skipTo(sdk.EventMessage); string(got.Data) != "kept for afterwards" {
			w.Fatalf("bob heard %q", got.Data)
		}
		dave.says("still blocked")
		alice.hearsNothing()
		w.player("thief", via).refused(ticket, pipe.ErrTokenExpired)
	})
}

func TestLostJoinReply(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		bob, alice := w.player("bob", "websocket").join("voice"), w.player("alice", "quic")
		ticket, thief := w.ticket("alice", "voice"), w.player("thief", "websocket")
		alice.join("another pipe, which has made the connection")
		w.net.Filter(func(_, to netip.AddrPort, _ []byte) bool { return to.Addr().String() != alice.ip })
		w.spawn(func(context.Context) {
			bob.expect(sdk.EventJoined, "alice")
			thief.refused(ticket, pipe.ErrTokenSpent)
			alice.host.Crash() // so that the reply can never come
			w.net.Filter(nil)
		})
		alice.joinWith(ticket).says("in at last")
		if got := bob.skipTo(sdk.EventMessage); got.From != "alice" {
			w.Fatalf("bob heard %s", got.From)
		}
	})
}

func TestLostJoinReplyOnWebSocket(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		bob, alice := w.player("bob", "quic").join("voice"), w.player("alice", "websocket")
		ticket, thief := w.ticket("alice", "voice"), w.player("thief", "quic")
		alice.join("another pipe, which has made the connection")
		alice.host.SetLink(nearby, simnet.Link{Down: true})
		w.spawn(func(context.Context) {
			bob.expect(sdk.EventJoined, "alice")
			thief.refused(ticket, pipe.ErrTokenSpent)
			alice.host.CutTCP()
			alice.plugIn()
		})
		alice.joinWith(ticket).says("in at last")
		if got := bob.skipTo(sdk.EventMessage); got.From != "alice" {
			w.Fatalf("bob heard %s", got.From)
		}
	})
}

func TestRepeatedJoinNeedsTheSameNonce(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		alice, ticket := w.player("alice", via), w.ticket("alice", "voice")
		join := frame.Join{Channel: 1, Window: frame.MinWindow, Nonce: frame.Nonce{1}, Token: ticket.Token}
		abandoned, retry := alice.dialRaw(ticket.Relay, via), alice.dialRaw(ticket.Relay, via)
		abandoned.send(hello, join)
		abandoned.skipTo(frame.TypeJoined)
		retry.send(hello, join)
		retry.skipTo(frame.TypeJoined)
		abandoned.wantEnded(pipe.ErrReplaced)

		join.Channel++
		abandoned.send(join)
		abandoned.wantEnded(pipe.ErrReplaced)
		join.Nonce[0]++
		retry.send(join)
		retry.wantEnded(pipe.ErrTokenSpent)
	})
}

func TestLostRenewalReply(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("websocket", "websocket")
		// The broker's replies take long enough for a cut to fall between a request and its reply.
		w.net.Host(brokerIP).SetLink(simnet.Link{Delay: 200 * time.Millisecond}, simnet.Link{})
		for cuts := 0; cuts < 8; cuts++ {
			alice.host.CutTCP()
			time.Sleep(700*time.Millisecond + time.Duration(cuts)*150*time.Millisecond)
		}
		time.Sleep(10 * time.Second)
		alice.says("back")
		if got := bob.skipTo(sdk.EventMessage); string(got.Data) != "back" {
			w.Fatalf("bob heard %q", got.Data)
		}
	})
}

func TestGivesUpAfterTheReconnectTimeout(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice := w.player("alice", "websocket", func(c *sdk.Config) { c.ReconnectTimeout = 20 * time.Second }).join("voice")
		w.killRelay()
		killed := time.Now()
		alice.says("never sent")
		w.wantText(w.wantCause(alice.skipTo(sdk.EventClosed).Err, pipe.ErrUnreachable), "no_relay")
		if took := time.Since(killed); took < 17*time.Second || took > 22*time.Second {
			w.Fatalf("it gave up after %v", took)
		}
	})
}
