package systemtest

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

var deliveries = []pipe.Delivery{pipe.Reliable, pipe.Unreliable, pipe.Sequenced}

func randomBytes(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestSizesAroundEachLimit(t *testing.T) {
	t.Parallel()
	whenRacing(onEveryPair, onThreePairs)(t, func(w *world, from, to string) {
		alice, bob := w.pair(from, to)
		for _, delivery := range deliveries {
			limit, span := delivery.MaxSize(), 16
			if delivery == pipe.Reliable {
				span = 0
			}
			for size := limit - span; size <= limit+span+1; size++ {
				data := randomBytes(size)
				err := alice.Broadcast(data, delivery)
				if size > limit {
					w.wantText(w.wantCause(err, pipe.ErrTooLarge), fmt.Sprint(limit))
					continue
				}
				w.must(err)
				if got := bob.expect(sdk.EventMessage, "alice"); got.Delivery != delivery || !bytes.Equal(got.Data, data) {
					w.Fatalf("%d %v bytes arrived as %d %v bytes", size, delivery, len(got.Data), got.Delivery)
				}
			}
			for size := pipe.MaxPacketPayload - 16; size <= pipe.MaxPacketPayload+16; size++ {
				w.must(alice.Broadcast(randomBytes(size), delivery))
				bob.hears("alice", string(randomBytes(size)))
			}
			for _, text := range []string{"small", ""} {
				w.must(alice.Broadcast([]byte(text), delivery))
				bob.hears("alice", text)
			}
		}
		alice.hearsNothing()
	})
}

func TestReliableOnceAndInOrderThroughLossAndReordering(t *testing.T) {
	t.Parallel()
	count := fewerWhenRacing(100_000)
	onEachTransport(t, func(w *world, via string) {
		alice, bob := w.pair(via, via)
		bad := simnet.Link{Delay: 10 * time.Millisecond, Jitter: 10 * time.Millisecond, Loss: 0.05, Duplicate: 0.01}
		alice.host.SetLink(bad, bad)
		bob.host.SetLink(bad, bad)
		w.spawn(func(ctx context.Context) {
			for n := range count {
				if err := alice.SendMessage(ctx, sdk.Message{Data: numbered(n, 16)}); err != nil {
					w.Error(err)
					return
				}
			}
		})
		for n := range count {
			if event := bob.next(); event.Kind != sdk.EventMessage || numberOf(event.Data) != n {
				w.Fatalf("got %+v, want message %d", event, n)
			}
		}
		bob.hearsNothing()
	})
}

func TestSequencedNeverGoesBackwards(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "quic")
		bad := simnet.Link{Delay: 10 * time.Millisecond, Jitter: 40 * time.Millisecond, Loss: 0.05, Duplicate: 0.05}
		alice.host.SetLink(bad, bad)
		bob.host.SetLink(bad, bad)
		for n := 1; n <= 1000; n++ {
			w.must(alice.Broadcast(numbered(n, 16), pipe.Sequenced))
			w.must(alice.Broadcast(numbered(n, 16), pipe.Unreliable))
			time.Sleep(20 * time.Millisecond)
		}
		got := map[pipe.Delivery][]int{}
		for event, ok := bob.within(time.Second); ok; event, ok = bob.within(time.Second) {
			if n := numberOf(event.Data); uint64(n) != event.Seq || slices.Contains(got[event.Delivery], n) {
				w.Fatalf("%v message %d came twice, or with Seq %d", event.Delivery, n, event.Seq)
			}
			got[event.Delivery] = append(got[event.Delivery], numberOf(event.Data))
		}
		if sequenced := got[pipe.Sequenced]; len(sequenced) < 400 || !slices.IsSorted(sequenced) {
			w.Fatalf("want most sequenced messages, in order; got %v", sequenced)
		}
		if slices.IsSorted(got[pipe.Unreliable]) {
			w.Fatal("the network reordered nothing, so this shows nothing")
		}
	})
}

func TestListIsUploadedOnceAndSkipsThoseWhoLeft(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		alice := w.player("alice", via).join("voice")
		others := map[string]*member{}
		for _, name := range []string{"bob", "carol", "dave", "erin"} {
			others[name] = w.player(name, via).join("voice")
			alice.expect(sdk.EventJoined, name)
		}
		w.must(others["erin"].Close())
		before := alice.host.Stats().BytesSent
		large := randomBytes(200_000)
		w.must(alice.Send(large, pipe.Reliable, "bob", "carol", "bob", "erin", "nobody", "alice"))
		for _, name := range []string{"bob", "carol"} {
			if !bytes.Equal(others[name].skipTo(sdk.EventMessage).Data, large) {
				w.Fatalf("%s got other bytes", name)
			}
			others[name].hearsNothing()
		}
		if sent := alice.host.Stats().BytesSent - before; sent > len(large)*12/10 {
			w.Fatalf("%d bytes were uploaded for a message of %d", sent, len(large))
		}

		for _, delivery := range deliveries {
			w.must(alice.Send([]byte("to no one"), delivery))
			w.must(alice.Send([]byte("to one who left"), delivery, "erin"))
			w.must(alice.Send([]byte("to dave"), delivery, "dave"))
			if got := others["dave"].skipTo(sdk.EventMessage); string(got.Data) != "to dave" {
				w.Fatalf("dave got %.20q", got.Data)
			}
		}
		others["bob"].hearsNothing()
	})
}

func TestListLongerThanAPacket(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice := w.player("alice", "quic").join("voice")
		var names []string
		var listeners []*member
		for i := range 80 {
			names = append(names, fmt.Sprint("listener ", i))
			listeners = append(listeners, w.player(names[i], "tls").join("voice"))
		}
		time.Sleep(time.Second)
		w.must(alice.Send(randomBytes(pipe.MaxPacketPayload), pipe.Unreliable, names...))
		time.Sleep(time.Second)
		for _, listener := range listeners {
			if got := listener.skipTo(sdk.EventMessage); len(got.Data) != pipe.MaxPacketPayload || got.Seq != 1 {
				w.Fatalf("%s got %d bytes with Seq %d", listener.name, len(got.Data), got.Seq)
			}
			if event, ok := listener.Poll(); ok {
				w.Fatalf("%s also got %v", listener.name, event.Kind)
			}
		}
	})
}

func TestBlockStopsASenderAtTheRelay(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		alice, bob := w.pair(via, via)
		w.must(bob.Block("alice"))
		time.Sleep(time.Second)
		before := bob.host.Stats().BytesReceived
		w.must(alice.Broadcast(randomBytes(500_000), pipe.Reliable))
		w.must(alice.Broadcast([]byte("voice"), pipe.Unreliable))
		bob.hearsNothing()
		if got := bob.host.Stats().BytesReceived - before; got > 5000 {
			w.Fatalf("%d bytes reached a member who had blocked their sender", got)
		}

		w.must(alice.Close())
		bob.expect(sdk.EventLeft, "alice")
		alice = alice.join("voice")
		bob.expect(sdk.EventJoined, "alice")
		alice.says("a rejoin is no way around it")
		bob.hearsNothing()

		w.must(bob.Unblock("alice"))
		time.Sleep(time.Second)
		alice.says("again")
		bob.hears("alice", "again")
	})
}

func TestPermissions(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		speaker := w.player("speaker", via).joinWith(
			w.ticketFor(gameserver.Member{Player: "speaker", Pipe: "voice", Receive: new(false)}))
		listener := w.player("listener", via).joinWith(
			w.ticketFor(gameserver.Member{Player: "listener", Pipe: "voice", Send: new(false)}))
		want := []sdk.Member{{Player: "speaker", Permissions: pipe.Permissions{Send: true}}}
		if got := listener.Members(); !slices.Equal(got, want) {
			w.Fatalf("the roster is %v, want %v", got, want)
		}
		w.wantCause(listener.Broadcast(nil, pipe.Reliable), pipe.ErrNotPermitted)

		// The relay holds the line against a client that does not check.
		rogue := w.player("rogue", via).joinRaw(
			w.ticketFor(gameserver.Member{Player: "rogue", Pipe: "voice", Send: new(false)}), via)
		for _, delivery := range deliveries {
			rogue.send(&frame.Data{Channel: 1, Delivery: delivery, Seq: 1, Payload: []byte("muted")})
		}
		refused, err := frame.ParseRefused(rogue.skipTo(frame.TypeRefused))
		w.must(err)
		w.wantCause(refused.Cause, pipe.ErrNotPermitted)

		w.player("other", via).join("voice").says("hello")
		if got := listener.skipTo(sdk.EventMessage); got.From != "other" {
			w.Fatalf("the listener heard %s", got.From)
		}
		for _, name := range []string{"listener", "rogue", "other"} {
			speaker.expect(sdk.EventJoined, name)
		}
		speaker.hearsNothing()
	})
}

func TestMessageSentTheMomentAJoinIsReported(t *testing.T) {
	t.Parallel()
	onEveryPair(t, func(w *world, from, to string) {
		alice, bob := w.player("alice", from).join("voice"), w.player("bob", to)
		bob.join("another pipe, which keeps the connection")
		jittery := simnet.Link{Delay: time.Millisecond, Jitter: 30 * time.Millisecond}
		alice.host.SetLink(jittery, jittery)
		bob.host.SetLink(jittery, jittery)
		for round := range 30 {
			delivery := deliveries[round%3]
			stop := w.spawn(func(context.Context) {
				alice.expect(sdk.EventJoined, "bob")
				w.must(alice.Broadcast([]byte("welcome"), delivery))
				alice.hears("bob", "hello")
			})
			joined := bob.join("voice")
			w.must(joined.Broadcast([]byte("hello"), delivery))
			joined.expect(sdk.EventJoined, "alice")
			joined.hears("alice", "welcome")
			stop()
			w.must(joined.Close())
			alice.expect(sdk.EventLeft, "bob")
			time.Sleep(time.Second)
		}
	})
}

func TestDatagramThatOvertakesAJoinWaitsForIt(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, ticket := w.player("alice", "quic").join("voice"), w.ticket("bob", "voice")
		bob := w.player("bob", "websocket")
		bob.join("another pipe, which keeps the connection")
		// Alice loses everything but packets large enough to be bob's message.
		w.net.Filter(func(_, to netip.AddrPort, payload []byte) bool {
			return to.Addr().String() != alice.ip || len(payload) > 900
		})
		w.must(bob.joinWith(ticket).Broadcast(randomBytes(1000), pipe.Unreliable))
		time.Sleep(25 * time.Millisecond)
		if event, ok := alice.Poll(); ok {
			w.Fatalf("alice got %v while the join was lost", event.Kind)
		}
		w.net.Filter(nil)
		alice.expect(sdk.EventJoined, "bob")
		alice.hears("bob", string(randomBytes(1000)))
	})
}

func TestLeaveComesAfterEverythingSent(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		alice, bob := w.pair(via, via)
		bob.host.SetLink(nearby, simnet.Link{Delay: nearby.Delay, BitsPerSecond: 1_000_000})
		for n := range 500 {
			w.must(alice.Broadcast(numbered(n, 1000), pipe.Reliable))
		}
		w.must(alice.Leave(w.Context()))
		w.wantCause(alice.Broadcast(nil, pipe.Reliable), pipe.ErrLeft)
		w.wantErr(alice.expect(sdk.EventClosed, "").Err, pipe.ErrLeft)
		for n := range 500 {
			if got := numberOf(bob.expect(sdk.EventMessage, "alice").Data); got != n {
				w.Fatalf("got message %d, want %d", got, n)
			}
		}
		w.wantErr(bob.expect(sdk.EventLeft, "alice").Err, pipe.ErrLeft)
	})
}

func TestSeveralLargestMessagesAtOnce(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		bob, large := w.player("bob", "quic").join("voice"), randomBytes(pipe.MaxReliableSize)
		var senders []*member
		for _, via := range transportNames {
			senders = append(senders, w.player(via, via).join("voice"))
		}
		for _, sender := range senders {
			w.must(sender.Send(large, pipe.Reliable, "bob"))
		}
		for range senders {
			if got := bob.skipTo(sdk.EventMessage); !bytes.Equal(got.Data, large) {
				w.Fatalf("the message from %s was damaged", got.From)
			}
		}
	})
}

func TestQUICThroughATunnel(t *testing.T) {
	t.Parallel()
	onDatagramTransports(t, func(w *world, via string) {
		// The fallback is on offer, and must not be needed.
		orWebSocket := func(config *sdk.Config) {
			config.Transports = append(config.Transports, transport.WebSocket{Network: config.Network})
		}
		tunnel := simnet.Link{Delay: nearby.Delay, MaxPayload: 1232}
		first, second := w.player("alice", via, orWebSocket), w.player("bob", via, orWebSocket)
		first.host.SetLink(tunnel, tunnel)
		second.host.SetLink(tunnel, tunnel)
		alice, bob := w.meet(first, second, "voice")
		for _, delivery := range deliveries {
			data := randomBytes(delivery.MaxSize())
			w.must(alice.Broadcast(data, delivery))
			bob.hears("alice", string(data))
		}
		if a, b := alice.Stats(), bob.Stats(); (a.Transport != via || b.Transport != via) && (via != sealed || !a.Sealed || !b.Sealed) {
			w.Fatalf("fell back to %s and %s", a.Transport, b.Transport)
		}
	})
}
