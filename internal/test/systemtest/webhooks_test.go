package systemtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

func (b *backend) pair() (alice, bob *member) {
	b.w.Helper()
	alice, bob = b.w.pair("websocket", "websocket")
	b.expect(2*time.Second, "match.started", "member.joined alice", "member.joined bob")
	return alice, bob
}

func TestEventsAndUsageFollowAMatch(t *testing.T) {
	withBackend(t, func(w *world, b *backend) {
		alice, bob := b.pair()
		alice.says("12345")
		w.must(bob.Broadcast([]byte("123"), pipe.Unreliable))
		time.Sleep(time.Second)
		w.wantUsage(false, "alice 5/3, bob 3/5")

		bob.unplug()
		b.expect(35*time.Second, "member.away bob timeout")
		alice.says("12")
		bob.plugIn()
		b.expect(10*time.Second, "member.returned bob")

		const reason = `<b>"idle" & é %s`
		bobs := w.claimant(w.ticket("bob", "other"))
		w.must(w.game.KickWithReason(w.Context(), "match", "bob", gameserver.AllPipes, reason))
		_, renewal := bobs.broker.Renew(w.Context(), bobs.secret, "")
		if told := w.wantCause(bob.skipTo(sdk.EventClosed).Err, pipe.ErrKicked); told != reason || renewal.Error() != "kicked: "+reason {
			t.Fatalf("bob was told %q, and on renewal %v", told, renewal)
		}
		if err := alice.skipTo(sdk.EventLeft).Err; strings.Contains(err.Error(), "idle") {
			t.Fatalf("alice was told %v", err)
		}
		w.must(w.game.EndMatchWithReason(w.Context(), "match", "red won"))
		usage := w.wantUsage(true, "alice 7/3, bob 3/7")
		if told := w.wantCause(alice.skipTo(sdk.EventClosed).Err, pipe.ErrMatchEnded); told != "red won" {
			t.Fatalf("alice was told %q", told)
		}
		events := b.expect(time.Second,
			"member.left bob kicked "+reason+" 3/7", "member.left alice match_ended red won 7/3", "match.ended match_ended red won")
		alices, bobsTime := usage.Players[0].Seconds, usage.Players[1].Seconds
		if alices < 48 || alices > 50 || bobsTime > alices-5 || events[1].Data.Seconds != alices {
			t.Fatalf("alice has %v s, bob %v s, and her event %v s", alices, bobsTime, events[1].Data.Seconds)
		}

		_, err := w.gameServer(brokerIP, otherAPIKey).Usage(w.Context(), "match")
		w.wantErr(err, api.ErrUnknownMatch)
		w.killRelay() // an hour of heartbeats is slow to simulate
		time.Sleep(59 * time.Minute)
		w.wantUsage(true, "alice 7/3, bob 3/7")
		time.Sleep(2 * time.Minute)
		_, err = w.game.Usage(w.Context(), "match")
		w.wantErr(err, api.ErrUnknownMatch)
	})
}

func TestUsageCountsStreams(t *testing.T) {
	inWorld(t, func(w *world) {
		alice, bob := w.pair("websocket", "websocket")
		w.spawn(func(ctx context.Context) {
			stream, err := alice.OpenStream(ctx, "bob", "file")
			if err == nil {
				_, err = stream.Write(make([]byte, 100_000))
			}
			if err != nil {
				t.Error(err)
			}
		})
		stream := bob.skipTo(sdk.EventStream).Stream
		w.must(stream.Accept())
		_, err := io.ReadFull(stream, make([]byte, 100_000))
		w.must(err)
		w.wantUsage(false, "alice 100000/0, bob 0/100000")
	})
}

func TestAFailoverIsNoSecondJoin(t *testing.T) {
	withBackend(t, func(w *world, b *backend) {
		alice, bob := b.pair()
		alice.says("12345")
		killFirst := w.killRelay
		w.startRelay(w.relayAt(spareIP, "us"))
		time.Sleep(11 * time.Second)
		bob.unplug()
		killFirst()
		events := b.expect(10*time.Second, "member.away alice moved", "member.away bob moved", "match.moved", "member.returned alice")
		if events[2].Data.Region != "us" {
			t.Fatalf("moved to %+v", events[2].Data)
		}
		alice.says("12")
		b.expect(30*time.Second, "member.left bob moved 0/5")
		w.wantUsage(false, "alice 7/0, bob 0/5")

		w.killRelay()
		b.expect(20*time.Second, "member.away alice connection_lost")
		b.expect(35*time.Second, "member.left alice connection_lost 7/0")
		w.must(alice.client.Close())
		bob.unplug()
		b.expect(20*time.Minute, "match.ended expired")
	})
}

func TestAMatchEndsWithItsRelayGone(t *testing.T) {
	withBackend(t, func(w *world, b *backend) {
		b.pair()
		w.killRelay()
		w.wantErr(w.game.EndMatchWithReason(w.Context(), "match", "over"), api.ErrUnconfirmed)
		b.expect(5*time.Second, "member.left alice match_ended over 0/0", "member.left bob match_ended over 0/0", "match.ended match_ended over")
	})
}

func TestABadEndpointDelaysNoOtherApp(t *testing.T) {
	withBackend(t, func(w *world, b *backend) {
		b.hangs.Store(true)
		alice := w.player("alice", "websocket")
		for i := range 40 {
			ticket, err := w.game.Ticket(w.Context(), fmt.Sprint(i), gameserver.Member{Player: "alice", Pipe: "p"})
			w.must(err)
			alice.joinWith(ticket)
		}
		ticket, err := w.gameServer(brokerIP, otherAPIKey).Ticket(w.Context(), "m", gameserver.Member{Player: "bob", Pipe: "p"})
		w.must(err)
		w.player("bob", "websocket").joinWith(ticket)
		b.expect(1200*time.Millisecond, "match.started", "member.joined bob")

		b.status.Store(http.StatusTemporaryRedirect)
		b.hangs.Store(false)
		b.expect(15 * time.Second)

		// The backend has only the new key, and the broker gets it late.
		b.key.Store("a-new-key")
		b.status.Store(0)
		b.expect(15 * time.Second)
		b.config.APIKeys = append(b.config.APIKeys, broker.APIKey{App: "first", Key: "a-new-key"})
		w.must(b.broker.Rekey(b.config))
		if events := b.take(time.Minute); len(events) != 80 {
			t.Fatalf("got %d events of 80", len(events))
		}
	})
}

func TestEventsThatNobodyTakesAreDroppedAndCounted(t *testing.T) {
	withBackend(t, func(w *world, b *backend) {
		b.status.Store(http.StatusInternalServerError)
		w.ticket("alice", "p")
		w.must(w.game.EndMatch(w.Context(), "match"))
		w.killRelay()
		time.Sleep(62 * time.Minute)
		b.status.Store(0)
		b.expect(2 * time.Minute)
		metrics := httptest.NewRecorder()
		b.broker.Monitor().ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		if want := `culvert_broker_event_drops_total{app="first",reason="too_old"} 2`; !strings.Contains(metrics.Body.String(), want) {
			t.Fatalf("the metrics lack %s", want)
		}
	})
}

func TestAThousandMembersOutlastAKilledBrokerAndADeadEndpoint(t *testing.T) {
	const matches = 50
	players := fewerWhenRacing(20)
	withBackend(t, func(w *world, b *backend) {
		size := func(player, match int) int { return 1 + player*matches + match }
		var playing sync.WaitGroup
		for n := range players {
			p := w.player(fmt.Sprint(n), "websocket")
			for m := range matches {
				ticket, err := w.game.Ticket(w.Context(), fmt.Sprint(m), gameserver.Member{Player: p.name, Pipe: "p"})
				w.must(err)
				playing.Go(func() {
					time.Sleep(time.Duration(m) * 600 * time.Millisecond)
					joined, err := p.client.Join(w.Context(), ticket)
					if err == nil {
						err = joined.Broadcast(make([]byte, size(n, m)), pipe.Reliable)
						time.Sleep(3 * time.Second)
						err = errors.Join(err, joined.Leave(w.Context()))
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
		}
		time.Sleep(4 * time.Second)
		b.status.Store(http.StatusServiceUnavailable)
		time.Sleep(6 * time.Second)
		w.killBroker()
		time.Sleep(10 * time.Second)
		b.startBroker()
		time.Sleep(14 * time.Second)
		b.status.Store(0)
		playing.Wait()

		told := map[string]string{}
		for _, event := range b.take(time.Minute) {
			key := event.Data.Match + "/" + event.Data.Player
			if told[key] += string(event.Type) + " "; event.Data.Totals != nil {
				told[key] += fmt.Sprint(event.Data.BytesSent)
			}
		}
		for n := range players {
			for m := range matches {
				got := told[fmt.Sprint(m, "/")] + told[fmt.Sprint(m, "/", n)]
				if want := fmt.Sprint("match.started member.joined member.left ", size(n, m)); got != want {
					t.Fatalf("player %d of match %d: got %q, want %q", n, m, got, want)
				}
			}
		}
	})
}

func TestARelayKeepsEventsWhileItsBrokerIsTooOldForThem(t *testing.T) {
	withBackend(t, func(w *world, b *backend) {
		w.killBroker()
		b.config.Middleware = func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body) // one that is cut short is refused
				r.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte(`"activity"`), []byte(`"unknown!"`), 1)))
				next.ServeHTTP(rw, r)
			})
		}
		b.startBroker()
		time.Sleep(5 * time.Second)
		w.pair("websocket", "websocket")
		b.expect(15 * time.Second)
		w.killBroker()
		b.config.Middleware = nil
		b.startBroker()
		b.expect(5*time.Second, "match.started", "member.joined alice", "member.joined bob")
	})
}

func TestALongBacklogComesInOrderAfterARestart(t *testing.T) {
	withBackend(t, func(w *world, b *backend) {
		b.status.Store(http.StatusServiceUnavailable)
		alice, want := w.player("alice", "websocket"), []string{"match.started"}
		for n := range 100 {
			joined, err := alice.client.Join(w.Context(), w.ticket("alice", "p"))
			w.must(err)
			w.must(errors.Join(joined.Broadcast(make([]byte, n+1), pipe.Reliable), joined.Leave(w.Context())))
			want = append(want, "member.joined alice", fmt.Sprintf("member.left alice left %d/0", n+1))
		}
		time.Sleep(2 * time.Second)
		w.killBroker()
		b.status.Store(0)
		b.startBroker()
		b.expect(time.Minute, want...)
	})
}

func TestLostUsageIsNotAnsweredAsNone(t *testing.T) {
	withBackend(t, func(w *world, b *backend) {
		b.pair()
		w.must(w.game.EndMatch(w.Context(), "match"))
		w.wantUsage(true, "alice 0/0, bob 0/0")
		w.killBroker()
		b.config.DataDir = "" // the relay restores the end, and not the totals
		b.startBroker()
		time.Sleep(5 * time.Second)
		_, err := w.game.Usage(w.Context(), "match")
		w.wantErr(err, api.ErrUnknownMatch)
	})
}
