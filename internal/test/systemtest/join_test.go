package systemtest

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

func (w *world) wantConnections(want int) {
	w.Helper()
	time.Sleep(time.Second)
	if got := w.relay.Connections(); got != want {
		w.Fatalf("the relay holds %d connections, want %d", got, want)
	}
}

func TestPipesShareOneConnection(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		pipes := []string{"voice", "team-red", "alice/camera"}
		var members [3][3]*member
		var joining sync.WaitGroup
		for i, via := range transportNames {
			p := w.player(via, via)
			for j, name := range pipes {
				joining.Go(func() { members[i][j] = p.join(name) })
			}
		}
		joining.Wait()
		w.wantConnections(3)

		w.must(members[0][0].Close())
		w.wantConnections(3)
		for j, name := range pipes[1:] {
			members[0][j+1].says(name)
			for _, other := range members[1:] {
				other[j+1].skipTo(sdk.EventJoined)
				other[j+1].skipTo(sdk.EventJoined)
				other[j+1].hears("quic", name)
			}
		}
		w.must(errors.Join(members[0][1].Close(), members[0][2].Close()))
		w.wantConnections(2)
		if open := members[0][0].host.Stats(); open.UDPSockets != 0 {
			w.Fatalf("%d sockets outlive the last pipe", open.UDPSockets)
		}
	})
}

func TestFallsBackToWebSocketWhenUDPIsDropped(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, ticket := w.player("alice", ""), w.ticket("alice", "voice")
		noUDP := simnet.Link{Delay: 75 * time.Millisecond, DropUDP: true}
		alice.host.SetLink(noUDP, noUDP)
		began := time.Now()
		via := alice.joinWith(ticket).Stats().Transport
		if took := time.Since(began); via != "websocket" || took > 1500*time.Millisecond {
			w.Fatalf("joined over %s after %v", via, took)
		}
	})
}

func TestOneOfAHundredUsesOfATokenGetsIn(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		ticket := w.ticket("alice", "voice")
		var admitted atomic.Int32
		var joining sync.WaitGroup
		for i := range 100 {
			p := w.player("alice", transportNames[i%3])
			joining.Go(func() {
				if _, err := p.client.Join(w.Context(), ticket); err == nil {
					admitted.Add(1)
				} else if !errors.Is(err, pipe.ErrTokenSpent) {
					w.Error(err)
				}
			})
		}
		joining.Wait()
		if admitted.Load() != 1 {
			w.Fatalf("%d got in", admitted.Load())
		}
		w.wantConnections(1)
	})
}

func TestUsedTicketNeverWorksAgain(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		ticket, thief := w.ticket("alice", "voice"), w.player("thief", "")
		w.must(w.player("alice", "").joinWith(ticket).Close())
		respelt := ticket
		respelt.Token += "\n"
		for range 20 {
			for _, copied := range []sdk.Ticket{ticket, respelt} {
				if _, err := thief.client.Join(w.Context(), copied); err == nil {
					w.Fatal("a used ticket got someone in")
				}
			}
			time.Sleep(29 * time.Second)
		}
	})
}

func TestRefusalsNameTheirReason(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		alice, good := w.player("alice", via), w.ticket("alice", "voice")
		parts := strings.Split(good.Token, ".")
		encode := base64.RawURLEncoding.EncodeToString
		claims, err := base64.RawURLEncoding.DecodeString(parts[1])
		w.must(err)
		for _, bad := range []struct {
			want   pipe.Reason
			change func(*sdk.Ticket)
		}{
			{pipe.ErrTokenInvalid, func(t *sdk.Ticket) {
				t.Token = parts[0] + "." + encode([]byte(strings.Replace(string(claims), "alice", "admin", 1))) + "." + parts[2]
			}},
			{pipe.ErrTokenInvalid, func(t *sdk.Ticket) { t.Token = encode([]byte(`{"alg":"none"}`)) + "." + parts[1] + "." }},
			{pipe.ErrTicketInvalid, func(t *sdk.Ticket) { t.Token = "" }},
			{pipe.ErrTicketInvalid, func(t *sdk.Ticket) { t.Relay.Endpoints = nil }},
			{pipe.ErrPinMismatch, func(t *sdk.Ticket) { t.Relay.CertificateHashes = []string{strings.Repeat("ab", 32)} }},
			{pipe.ErrUnreachable, func(t *sdk.Ticket) { t.Relay.CertificateHashes = nil }},
		} {
			ticket := good
			bad.change(&ticket)
			alice.refused(ticket, bad.want)
		}

		// None of that spent the token, and a refusal leaves a shared connection as it was.
		voice, bobs := alice.joinWith(good), w.ticket("bob", "voice")
		alice.refused(good, pipe.ErrTokenSpent)
		disguised := bobs
		disguised.Player = "alice"
		alice.refused(disguised, pipe.ErrWrongPlayer)
		w.player("bob", via).joinWith(bobs)
		voice.expect(sdk.EventJoined, "bob")

		late := w.ticket("alice", "chat")
		time.Sleep(api.DefaultTTL + time.Minute)
		alice.refused(late, pipe.ErrTokenExpired)

		stale := w.ticket("alice", "chat")
		w.killRelay()
		w.player("alice", via).refused(stale, pipe.ErrUnreachable)
		w.startRelay(w.relayConfig())
		stale.Relay = w.relay.Info()
		w.player("alice", via).refused(stale, pipe.ErrWrongRelay)
	})
}

func TestBrokersClock(t *testing.T) {
	t.Parallel()
	for _, ahead := range []time.Duration{25 * time.Second, -25 * time.Second, 10 * time.Minute, -10 * time.Minute} {
		t.Run(ahead.String(), func(t *testing.T) {
			emptyWorld(t, func(w *world) {
				relay, alice := w.startBareRelay(), w.player("alice", "")
				relay.verifier.Update(relay.signer.Keys(), ahead)
				ticket := relay.ticket(time.Now().Add(ahead), matchOf("match", "1"), "alice", "voice")
				if ahead.Abs() > time.Minute {
					w.wantText(alice.refused(ticket, pipe.ErrClockSkew), "clock")
					return
				}
				alice.joinWith(ticket)
				alice.refused(ticket, pipe.ErrTokenSpent)
			})
		})
	}
}

func TestAppsNeverMeet(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "quic")
		ticket, err := w.gameServer(brokerIP, otherAPIKey).Ticket(
			w.Context(), "match", gameserver.Member{Player: "alice", Pipe: "voice"})
		w.must(err)
		disguised := ticket
		disguised.App = "first"
		alice.refused(disguised, pipe.ErrWrongPlayer)

		namesake := alice.joinWith(ticket)
		w.wantConnections(3)
		namesake.says("from the other app")
		alice.says("from the first")
		bob.hears("alice", "from the first")
		bob.hearsNothing()
		namesake.hearsNothing()
	})
}

func TestSecondJoinReplacesTheFirstForGood(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		first, bob := w.pair(via, via)
		second := w.player("alice", via).join("voice")
		w.wantCause(first.expect(sdk.EventClosed, "").Err, pipe.ErrReplaced)
		w.wantErr(bob.expect(sdk.EventLeft, "alice").Err, pipe.ErrReplaced)
		bob.expect(sdk.EventJoined, "alice")

		// One that is offline does not hear that it was replaced, and still must not come back.
		second.unplug()
		third := w.player("alice", via).join("voice")
		time.Sleep(time.Minute)
		second.plugIn()
		w.wantCause(second.skipTo(sdk.EventClosed).Err, pipe.ErrReplaced)
		w.must(third.Err())
	})
}

func TestJoinStopsWithItsContext(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, ticket := w.player("alice", ""), w.ticket("alice", "voice")
		alice.unplug()
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		began := time.Now()
		_, err := alice.client.Join(ctx, ticket)
		w.wantErr(err, context.DeadlineExceeded)
		w.must(alice.client.Close())
		if took := time.Since(began); took.Round(time.Millisecond) != time.Second {
			w.Fatalf("it took %v", took)
		}
		alice.refused(ticket, pipe.ErrLeft)
	})
}

func TestRemadePipesAndMatchesStartClean(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		relay, alice, bob := w.startBareRelay(), w.player("alice", "quic"), w.player("bob", "quic")
		// Jitter lets datagrams of one round arrive in the next, on the connection that the lobby keeps open.
		jittery := simnet.Link{Delay: time.Millisecond, Jitter: 40 * time.Millisecond}
		for _, p := range []*player{alice, bob} {
			p.joinWith(relay.ticket(time.Now(), matchOf("lobby", "lobby"), p.name, "lobby"))
			p.host.SetLink(jittery, jittery)
		}
		for round := range 200 {
			match := matchOf("match", fmt.Sprint(round/2))
			a := alice.joinWith(relay.ticket(time.Now(), match, "alice", "voice"))
			b := bob.joinWith(relay.ticket(time.Now(), match, "bob", "voice"))
			a.says(fmt.Sprint(round))
			b.expect(sdk.EventJoined, "alice")
			b.hears("alice", fmt.Sprint(round))
			if round == 199 {
				time.Sleep(time.Hour / 4)
				b.hearsNothing()
				break
			}
			for _, delivery := range deliveries {
				w.must(a.Broadcast([]byte("old"), delivery))
			}
			if round%2 == 0 {
				w.must(errors.Join(b.Close(), a.Close()))
				continue
			}
			relay.Evict(time.Now(), match, pipe.ErrMatchEnded.Errorf("the test says so"))
			w.wantCause(a.skipTo(sdk.EventClosed).Err, pipe.ErrMatchEnded)
			w.wantCause(b.skipTo(sdk.EventClosed).Err, pipe.ErrMatchEnded)
		}
		if got := len(relay.Matches()); got != 2 {
			w.Fatalf("the hub holds %d matches, want the lobby and the last", got)
		}
	})
}

func TestBadFramesCloseOnlyTheirOwnConnection(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		alice, bob := w.pair(via, via)
		rogue := w.player("rogue", via)
		for _, bad := range []frame.Appender{
			rawBytes{byte(frame.TypeData), 1, 1},
			rawBytes{byte(frame.TypeJoin), 0xff, 0xff, 0xff, 0xff},
			frame.Welcome{Version: 1},
			frame.Pong{ID: 99},
			frame.Join{Channel: 1, Window: frame.MinWindow},
		} {
			c := rogue.joinRaw(w.ticket("rogue", "voice"), via)
			c.send(bad)
			c.wantClose(pipe.ErrProtocol)
			bob.expect(sdk.EventJoined, "rogue")
			w.wantErr(bob.expect(sdk.EventLeft, "rogue").Err, pipe.ErrProtocol)
		}
		alice.says("undisturbed")
		bob.hears("alice", "undisturbed")

		c := rogue.dialRaw(w.relay.Info(), via)
		c.send(frame.Hello{MinVersion: 7, MaxVersion: 9})
		c.wantClose(pipe.ErrUnsupportedVersion)

		c = rogue.dialRaw(w.relay.Info(), via)
		began := time.Now()
		c.send(hello)
		c.wantClose(pipe.ErrJoinTimeout)
		if took := time.Since(began); (took - hub.JoinTimeout).Abs() > 100*time.Millisecond {
			w.Fatalf("a connection with no token lasted %v", took)
		}
	})
}

func TestLaterClientIsUnderstood(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		bob, ticket := w.player("bob", via).join("voice"), w.ticket("alice", "voice")
		c := w.player("alice", via).dialRaw(ticket.Relay, via)
		c.send(rawBytes{byte(frame.TypeHello), 6, 1, 9, 0xff, 0x7f, 0xaa, 0xbb}, rawBytes{0x7e, 3, 1, 2, 3},
			frame.Join{Channel: 1, Window: frame.MinWindow, Token: ticket.Token})
		if welcome, err := frame.ParseWelcome(c.read().Body); err != nil || welcome != (frame.Welcome{Version: 1, Capabilities: frame.Capabilities}) {
			w.Fatalf("got %+v, %v", welcome, err)
		}
		c.skipTo(frame.TypeJoined)
		c.send(&frame.Data{Channel: 1, Seq: frame.NumberStep, Payload: []byte("hello")})
		bob.expect(sdk.EventJoined, "alice")
		bob.hears("alice", "hello")
	})
}
