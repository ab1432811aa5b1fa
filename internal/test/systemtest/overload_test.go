package systemtest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/engine/link"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

const voiceInterval = 20 * time.Millisecond

// slow has a bloated buffer, as slow links do, so only the sender's restraint keeps its queue short.
func slow(bitsPerSecond int) simnet.Link {
	return simnet.Link{Delay: nearby.Delay, BitsPerSecond: bitsPerSecond, Buffer: 5 * time.Second}
}

// heapInUse is the whole process's, so a test that calls it must not be parallel.
func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestUnreliableIsDroppedRatherThanLate(t *testing.T) {
	onTransports(t, oneWhenRacing(everyTransport, sealed), func(w *world, via string) {
		alice, bob := w.pair(via, via)
		time.Sleep(200 * time.Millisecond) // for a sealed path to come up
		bob.host.SetLink(nearby, slow(200_000))
		heard := bob.record()
		alice.speak(8*time.Millisecond, 1000) // 1 Mbit/s
		time.Sleep(10 * time.Second)
		w.wantVoice(heard.take(), "alice", 200, 500*time.Millisecond)
		before := heapInUse()
		time.Sleep(time.Minute) // 6 MB more than the link takes
		w.wantVoice(heard.take(), "alice", 1200, 500*time.Millisecond)
		if grown := heapInUse() - before; grown > 1<<20 {
			w.Fatalf("the heap grew by %d bytes", grown)
		}
	})
}

func TestFloodOnASlowLinkEvictsNobodyAndSparesVoice(t *testing.T) {
	t.Parallel()
	for _, slowSide := range []string{"receiver", "sender"} {
		t.Run(slowSide, func(t *testing.T) {
			onTransports(t, oneWhenRacing(transportNames, map[string]string{"receiver": "quic", "sender": "websocket"}[slowSide]), func(w *world, via string) {
				alice, bob := w.pair(via, via)
				if slowSide == "receiver" {
					bob.host.SetLink(nearby, slow(300_000))
				} else {
					alice.host.SetLink(slow(300_000), nearby)
				}
				recording := bob.record()
				alice.flood(50_000)
				alice.speak(voiceInterval, 100)
				time.Sleep(time.Minute)

				heard := recording.take()
				w.wantVoice(heard, "alice", 2970, 250*time.Millisecond)
				if heard.reliableBytes < 1_200_000 {
					w.Fatalf("only %d reliable bytes came", heard.reliableBytes)
				}
				if err := errors.Join(alice.Err(), bob.Err()); err != nil || len(heard.others) > 0 {
					w.Fatalf("a pipe was disturbed: %v %v", err, heard.others)
				}
			})
		})
	}
}

func TestUnreliableFloodStarvesNeitherVoiceNorReliableData(t *testing.T) {
	t.Parallel()
	onTransports(t, oneWhenRacing(transportNames, "quic"), func(w *world, via string) {
		alice, bob := w.pair(via, via)
		carol := w.player("carol", via).join("voice")
		w.must(carol.Block("alice"))
		w.must(alice.Block("carol"))
		bob.host.SetLink(nearby, slow(500_000))
		recording := bob.record()
		alice.speak(4*time.Millisecond, 1000)
		carol.speak(voiceInterval, 100)
		carol.flood(1000)
		time.Sleep(30 * time.Second)

		heard := recording.take()
		w.wantVoice(heard, "carol", 1470, 400*time.Millisecond)
		if heard.reliableBytes < 100_000 || bob.Err() != nil {
			w.Fatalf("%d reliable bytes came, and the pipe's error is %v", heard.reliableBytes, bob.Err())
		}
	})
}

// The transports' own acknowledgements queue in the flood too, so the other way is slowed, but no more.
func TestFloodOneWayDoesNotStarveTheOther(t *testing.T) {
	t.Parallel()
	onTransports(t, oneWhenRacing(transportNames, "websocket"), func(w *world, via string) {
		alice, bob := w.pair(via, via)
		bob.host.SetLink(slow(2_000_000), slow(500_000))
		atAlice := alice.record()
		bob.record()
		alice.speak(4*time.Millisecond, 1000)
		bob.flood(10_000)
		time.Sleep(20 * time.Second)
		if got, capacity := atAlice.take().reliableBytes, 20*2_000_000/8; got < capacity/5 {
			w.Fatalf("%d bytes went up a link with room for %d", got, capacity)
		}
	})
}

func TestUnreadPipeIsLostAloneAndPausesItsSenderBriefly(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		first, second := w.player("alice", via), w.player("bob", via)
		aliceChat, bobChat := w.meet(first, second, "chat")
		aliceBulk, bobBulk := w.meet(first, second, "bulk")
		began := time.Now()
		for n := range 45 {
			w.must(aliceBulk.Broadcast(numbered(n, 100_000), pipe.Reliable))
			if n == 30 {
				time.Sleep(3 * time.Second)
				sent := time.Now()
				aliceChat.says("past the backlog")
				bobChat.hears("alice", "past the backlog")
				if took := time.Since(sent); took > 25*time.Millisecond {
					w.Fatalf("one pipe's backlog held up another for %v", took)
				}
			}
		}
		aliceBulk.expect(sdk.EventAway, "bob")
		w.wantErr(aliceBulk.expect(sdk.EventLeft, "bob").Err, pipe.ErrSlowReceiver)
		if took := time.Since(began); took < hub.DrainPeriod || took > hub.DrainPeriod+3*time.Second {
			w.Fatalf("the stalled receiver was dropped after %v", took)
		}
		<-bobBulk.Done()
		w.wantCause(bobBulk.Err(), pipe.ErrSlowReceiver)
		aliceChat.says("the connection stays")
		bobChat.hears("alice", "the connection stays")
	})
}

func TestSteadyReaderOutlastsAFlood(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "quic")
		alice.flood(1000)
		for n := range 600 { // 5 kB/s
			time.Sleep(200 * time.Millisecond)
			if got := numberOf(bob.expect(sdk.EventMessage, "alice").Data); got != n {
				w.Fatalf("got message %d, want %d", got, n)
			}
		}
		if event, ok := alice.Poll(); ok || bob.Err() != nil {
			w.Fatalf("alice got %v, and bob's error is %v", event.Kind, bob.Err())
		}
	})
}

func TestFullBacklogWaitsOrRefuses(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, _ := w.pair("quic", "quic")
		alice.unplug()
		message := sdk.Message{Data: make([]byte, pipe.MaxReliableSize), NoWait: true}
		w.must(alice.SendMessage(w.Context(), message))
		w.must(alice.SendMessage(w.Context(), message))
		w.wantCause(alice.SendMessage(w.Context(), message), pipe.ErrBacklogFull)
		w.must(alice.Broadcast([]byte("voice never waits"), pipe.Unreliable))

		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		message.NoWait = false
		w.wantErr(alice.SendMessage(ctx, message), context.DeadlineExceeded)
		w.wantErr(alice.Close(), context.DeadlineExceeded)
	})
}

func TestRatePausesReliableDataAndDropsUnreliable(t *testing.T) {
	t.Parallel()
	const rate = 20_000
	onEachTransport(t, func(w *world, via string) {
		recording := w.player("bob", via).join("voice").record()
		alice := w.player("alice", via).joinWith(
			w.ticketFor(gameserver.Member{Player: "alice", Pipe: "voice", BytesPerSecond: rate}))
		alice.flood(2000)
		stop := alice.speak(voiceInterval, 100) // a quarter of the rate
		time.Sleep(30 * time.Second)
		stop()
		heard := recording.take()
		w.wantVoice(heard, "alice", 1495, 100*time.Millisecond)
		if got := heard.reliableBytes; got < 30*rate*6/10 || got > 30*rate*8/10 {
			w.Fatalf("%d reliable bytes came in 30 s beside the voice", got)
		}

		alice.speak(10*time.Millisecond, 1000)
		w.wantText(w.wantCause(alice.skipTo(sdk.EventRefused).Err, pipe.ErrRateLimited), fmt.Sprint(rate))
		recording.take()
		time.Sleep(10 * time.Second)
		if got := len(recording.take().ages["alice"]); got < 180 || got > 220 {
			w.Fatalf("%d messages of 1,000 bytes came in 10 s", got)
		}
	})
}

func TestStalledListenersDelayNobodyAndAreDropped(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice := w.player("alice", "quic").join("voice")
		var recordings []*recording
		for i := range 6 {
			recordings = append(recordings, w.player(fmt.Sprint("listener ", i), transportNames[i%2]).join("voice").record())
		}
		// This one still writes, so only its not reading gives it away.
		deaf := w.player("deaf", "websocket").joinRaw(w.ticket("deaf", "voice"), "websocket")
		w.every(time.Second, func(n int) { _, _ = deaf.conn.Write(frame.Ping{ID: uint64(n + 1)}.Append(nil)) })
		w.player("silent", "quic").join("voice").unplug()
		time.Sleep(time.Second)

		alice.speak(voiceInterval, 400)
		time.Sleep(link.Timeout + 2*time.Second)
		for _, recording := range recordings {
			heard := recording.take()
			w.wantVoice(heard, "alice", 1595, 25*time.Millisecond)
			dropped := map[string]pipe.Reason{}
			for _, event := range heard.others {
				if event.Kind == sdk.EventLeft || event.Kind == sdk.EventAway {
					dropped[event.From] = pipe.ReasonOf(event.Err)
				}
			}
			if len(dropped) != 2 || dropped["deaf"] != pipe.ErrTimeout || dropped["silent"] != pipe.ErrTimeout {
				w.Fatalf("dropped: %v", dropped)
			}
		}
	})
}

func TestManySendersToOneWebSocketMemberWhoIsThenKicked(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		relay, match := w.startBareRelay(), matchOf("match", "1")
		target := w.player("target", "websocket").joinWith(relay.ticket(time.Now(), match, "target", "voice"))
		recording := target.record()
		for i := range 50 {
			name := fmt.Sprint("sender ", i)
			sender := w.player(name, transportNames[i%3]).joinWith(relay.ticket(time.Now(), match, name, "voice"))
			w.every(100*time.Millisecond, func(n int) {
				err := errors.Join(
					sender.Send(numbered(n, 16+n%7*500), pipe.Reliable, "target"),
					sender.Send(numbered(n, 100), pipe.Unreliable, "target"))
				if err != nil && !errors.Is(err, pipe.ErrKicked) {
					w.Error(err)
				}
			})
		}
		time.Sleep(3 * time.Second)
		relay.Evict(time.Now(), match, pipe.ErrKicked.Errorf("the test says so"))
		<-target.Done()
		w.wantCause(target.Err(), pipe.ErrKicked)
		if heard := recording.take(); len(heard.ages) != 50 || heard.reliableBytes < 2_000_000 {
			w.Fatalf("heard %d senders and %d reliable bytes", len(heard.ages), heard.reliableBytes)
		}
	})
}

func TestLongFastLinkIsFilled(t *testing.T) {
	t.Parallel()
	onTransports(t, oneWhenRacing(transportNames, "websocket"), func(w *world, via string) {
		alice, bob := w.pair(via, via)
		far := simnet.Link{Delay: 75 * time.Millisecond, BitsPerSecond: 4_000_000}
		bob.host.SetLink(far, far)
		recording := bob.record()
		time.Sleep(time.Minute) // the path has grown longer since it was first measured
		alice.flood(10_000)
		for _, percent := range []int{45, 45, 75} { // QUIC's own window takes up to 20 s to open
			time.Sleep(10 * time.Second)
			if got, capacity := recording.take().reliableBytes, 10*4_000_000/8; got < capacity*percent/100 {
				w.Fatalf("%d bytes came down a link with room for %d", got, capacity)
			}
		}
	})
}
