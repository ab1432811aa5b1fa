package systemtest

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

// trio is three members of a pipe, who have taken the news of each other.
func (w *world) trio(via string) (alice, bob, carol *member) {
	alice, bob = w.pair(via, via)
	carol = w.player("carol", via).join("voice")
	carol.expect(sdk.EventJoined, "alice")
	carol.expect(sdk.EventJoined, "bob")
	alice.expect(sdk.EventJoined, "carol")
	bob.expect(sdk.EventJoined, "carol")
	return alice, bob, carol
}

// vanish cuts a member off, in a way that the relay notices at once.
func (m *member) vanish() {
	m.host.CutTCP()
	time.Sleep(nearby.Delay + time.Millisecond)
	m.unplug()
}

// told takes events until there are no more, leaving out those of the member's own connection.
func (m *member) told() (events []string) {
	for e, ok := m.within(5 * time.Second); ok; e, ok = m.within(5 * time.Second) {
		if e.Kind == sdk.EventMessage {
			events = append(events, fmt.Sprintf("%s: %.20s", e.From, e.Data))
		} else if e.From != "" {
			events = append(events, fmt.Sprint(e.Kind, " ", e.From))
		}
	}
	return events
}

func (m *member) wasTold(want ...string) {
	m.w.Helper()
	if got := m.told(); !slices.Equal(got, want) {
		m.w.Fatalf("%s was told %q, want %q", m.name, got, want)
	}
}

func (w *world) replaceRelay() {
	kill := w.killRelay
	w.startRelay(w.relayAt(map[bool]string{true: relayIP, false: spareIP}[w.relayOf("match") == spareIP], "eu"))
	kill()
}

func TestAMemberIsAwayAndBackWithNoBroker(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("websocket", "websocket")
		w.killBroker()
		bob.vanish()
		alice.expect(sdk.EventAway, "bob")
		alice.says("all")
		w.must(alice.Send([]byte("only bob"), pipe.Reliable, "bob"))
		bob.says("meanwhile")
		ctx, cancel := context.WithTimeout(w.Context(), 5*time.Second)
		defer cancel()
		if err := alice.Flush(ctx); !alice.Members()[0].Away || err == nil {
			w.Fatalf("Flush gave %v, with the members %v", err, alice.Members())
		} else {
			w.wantText(err.Error(), `away: ["bob"]`)
		}
		bob.plugIn()
		w.must(alice.Flush(w.Context()))
		bob.wasTold("alice: all", "alice: only bob")
		alice.wasTold("back bob", "bob: meanwhile")
	})
}

func TestMessagesOfAVisitorWaitForAMemberWhoIsAway(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		_, bob := w.pair("websocket", "websocket")
		bob.vanish()
		visitor := w.player("visitor", "quic").join("voice")
		if members := w.describe().Members; members[0].Away || !members[1].Away {
			w.Fatalf("the game server sees %+v", members)
		}
		visitor.says("was here")
		w.wantErr(visitor.Close(), context.DeadlineExceeded)
		bob.plugIn()
		bob.wasTold("joined visitor", "away visitor", "visitor: was here", "left visitor")
	})
}

func TestPastTheHoldAMemberLeavesAndLearnsOfItsGap(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob, carol := w.trio("websocket")
		bob.says("before")
		time.Sleep(nearby.Delay * 3) // it has arrived, and bob does not know
		bob.vanish()
		alice.says("missed")
		time.Sleep(hub.DefaultHold + 2*time.Second)
		w.must(alice.Flush(w.Context()))
		bob.plugIn()
		bob.skipTo(sdk.EventRejoined)
		time.Sleep(time.Second)
		alice.says("after")
		bob.wasTold("gap alice", "alice: after")
		carol.wasTold("bob: before", "away bob", "alice: missed", "left bob", "joined bob", "alice: after")
	})
}

func TestASenderThatDiesWithTheRelayIsAGap(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob, carol := w.trio("quic")
		carol.unplug()
		w.replaceRelay()
		alice.says("through the failover")
		time.Sleep(hub.DefaultHold + 5*time.Second)
		bob.wasTold("alice: through the failover", "away carol", "gap carol", "left carol")
		w.must(alice.Flush(w.Context()))
	})
}

func TestReplayReachesNobodyWhoWasNotOwedTheMessage(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob, carol := w.trio("websocket")
		bob.vanish() // so that alice keeps all that she sends
		alice.says("before dave")
		w.must(alice.Send([]byte("whisper"), pipe.Reliable, "bob"))
		time.Sleep(time.Second)
		dave := w.player("dave", "quic").join("voice")
		carol.unplug()
		w.replaceRelay()
		dave.skipTo(sdk.EventRejoined)
		w.must(w.game.Kick(w.Context(), "match", "carol", ""))
		alice.says("after the kick")
		erin := w.player("erin", "quic")
		time.Sleep(time.Second)
		late := erin.join("voice")
		carol.plugIn()
		bob.plugIn()
		for m, want := range map[*member][]string{
			bob:   {"alice: before dave", "alice: whisper", "alice: after the kick"},
			carol: {"alice: before dave"}, dave: {"alice: after the kick"}, late: nil,
		} {
			got := slices.DeleteFunc(m.told(), func(e string) bool { return e[:5] != "alice" && e != "gap alice" })
			if !slices.Equal(got, want) {
				w.Errorf("%s got %q, want %q", m.name, got, want)
			}
		}
		w.wantErr(carol.Err(), pipe.ErrKicked)
	})
}

func TestAClientThatCannotResumeSeesLeavesAndJoins(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		bob := w.player("bob", "websocket").join("voice")
		old := w.player("old", "quic").joinRaw(w.ticket("old", "voice"), "quic")
		bob.vanish()
		old.skipTo(frame.TypeMemberLeft)
		old.send(&frame.Data{Channel: 1, Payload: []byte("held")})
		bob.says("back")
		bob.plugIn()
		joined, _ := frame.ParseMemberJoined(old.skipTo(frame.TypeMemberJoined))
		data, _ := frame.ParseData(old.skipTo(frame.TypeData))
		if from, _ := data.Route.Next(); joined.Member != 3 || joined.ID != 0 || from != 3 || data.Seq != 0 || string(data.Payload) != "back" {
			w.Fatalf("got %+v and %+v", joined, data)
		}
		bob.wasTold("joined old", "old: held")
	})
}

func TestASlowReaderFallsBehindAlone(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		const size = 5 << 10
		var members []*member
		for n := range 8 {
			members = append(members, w.player(fmt.Sprint(n), "websocket").join("game"))
		}
		slow, journals := members[7], []*journal{}
		w.every(time.Second*size/(8<<10), func(int) { slow.Poll() })
		for _, m := range members[:7] {
			journals = append(journals, m.keepJournal())
		}
		for _, m := range members {
			w.every(time.Second*size/(50<<10), func(n int) { _ = m.Broadcast(numbered(n, size), pipe.Reliable) })
		}
		time.Sleep(25 * time.Second)
		for _, j := range journals {
			if numbers, gap := j.numbers(pipe.Reliable); gap > 200*time.Millisecond || len(numbers) < 6*245 {
				w.Fatalf("%d messages came, with a wait of %v", len(numbers), gap)
			}
		}
		w.wantErr(slow.Err(), pipe.ErrSlowReceiver)
	})
}

func TestABulkBroadcastReachesAnOrdinaryLinkBesideAFastOne(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob, carol := w.trio("websocket")
		carol.host.SetLink(nearby, slow(2_000_000))
		fast, ordinary := bob.record(), carol.record()
		for n := range 80 {
			w.must(alice.Broadcast(numbered(n, 100_000), pipe.Reliable))
		}
		w.must(alice.Flush(w.Context()))
		if a, b := fast.take(), ordinary.take(); a.reliableBytes != 8_000_000 || b.reliableBytes != 8_000_000 || len(b.others) > 0 {
			w.Fatalf("%d and %d bytes came, and %v", a.reliableBytes, b.reliableBytes, b.others)
		}
	})
}

func TestADrainCostsARoundTrip(t *testing.T) {
	t.Parallel()
	for _, via := range []string{"quic", "websocket"} {
		emptyWorld(t, func(w *world) {
			w.startBroker()
			config := w.relayConfig()
			config.DrainTimeout = time.Second
			draining, stopped := w.runRelay(config)
			alice, bob := w.pair(via, via)
			w.startRelay(w.relayAt(spareIP, "eu"))
			journal := bob.keepJournal()
			stop := w.every(5*time.Millisecond, func(n int) { w.must(alice.Broadcast(numbered(n, 100), pipe.Reliable)) })
			draining.Shutdown()
			time.Sleep(5 * time.Second)
			stop()
			w.must(alice.Flush(w.Context()))
			numbers, gap := journal.numbers(pipe.Reliable)
			if !stopped.Load() || gap > 6*nearby.Delay || !slices.IsSorted(numbers) || numbers[len(numbers)-1] != len(numbers)-1 {
				w.Fatalf("over %s, %d came with a wait of %v, and stopped is %v", via, len(numbers), gap, stopped.Load())
			}
		})
	}
}

func TestADeadConnectionToALiveRelayIsReplaced(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "quic")
		var dead atomic.Pointer[netip.AddrPort]
		w.net.Filter(func(from, to netip.AddrPort, _ []byte) bool {
			if from.Addr().String() == bob.ip {
				dead.CompareAndSwap(nil, &from)
			}
			// Both ways, since each of the relay's heartbeats that got through would start the wait again.
			return dead.Load() == nil || from != *dead.Load() && to != *dead.Load()
		})
		began := time.Now()
		bob.says("on the next one")
		if got := alice.skipTo(sdk.EventMessage); string(got.Data) != "on the next one" || time.Since(began) > 10*time.Second {
			w.Fatalf("alice heard %q after %v", got.Data, time.Since(began))
		}
	})
}

func TestAnOwnersPipeLosesNothingAcrossReconnections(t *testing.T) {
	t.Parallel()
	withOwner(t, func(w *world, alice host, via string) {
		bob, carol := w.player("bob", via).joinWith(alice.invite("bob")), w.player("carol", via).joinWith(alice.invite("carol"))
		time.Sleep(time.Second)
		book, names, members := newLedger(), []string{"alice", "bob", "carol"}, []*member{alice.member, bob, carol}
		var stops []func()
		for _, m := range members {
			w.spawn(func(ctx context.Context) { book.listen(ctx, m) })
			stops = append(stops, w.every(150*time.Millisecond, func(n int) {
				book.send(m, names, [][]string{nil, names[:2], nil}[n%3], uint64(n), []int{40_000, 10}[min(n%20, 1)])
			}))
		}
		time.Sleep(3*time.Second + nearby.Delay) // a message in parts is on its way
		bob.host.Crash()
		carol.unplug()
		time.Sleep(20 * time.Second)
		carol.plugIn()
		for _, stop := range stops {
			stop()
		}
		for _, m := range members {
			w.must(m.Flush(w.Context()))
		}
		synctest.Wait()
		if problems := book.problems(); len(problems) > 0 {
			w.Fatalf("%q", problems)
		}
	})
}

// outageWithNewTickets cuts an observer off for so long that it asks its game for a ticket, just after it has sent a
// message whose acknowledgement it misses.
func (w *world) outageWithNewTickets(adjust func(*sdk.Ticket)) (alice host, bob *member) {
	alice = w.player("alice", "").hostPipe()
	bob = w.player("bob", "websocket", func(config *sdk.Config) {
		config.NewTicket = func(context.Context, sdk.Ticket) (sdk.Ticket, error) {
			ticket := alice.invite("bob")
			adjust(&ticket)
			return ticket, nil
		}
	}).joinWith(alice.invite("bob"))
	alice.expect(sdk.EventJoined, "bob")
	bob.expect(sdk.EventJoined, "alice")
	bob.says("once")
	alice.hears("bob", "once")
	bob.vanish()
	alice.says("meanwhile")
	time.Sleep(20 * time.Second)
	bob.plugIn()
	bob.skipTo(sdk.EventRejoined)
	return alice, bob
}

func TestAnObserverKeepsItsGrantWhileTheGameNamesTheSameOwner(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		alice, bob := w.outageWithNewTickets(func(*sdk.Ticket) {})
		alice.wasTold("away bob", "back bob")
		bob.wasTold("alice: meanwhile")
	})
}

// The others take a new grant for a new member, and so could not tell its repeats.
func TestAMemberWithANewGrantRepeatsNothing(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		alice, bob := w.outageWithNewTickets(func(ticket *sdk.Ticket) { ticket.Relay.Run = "another" })
		alice.wasTold("away bob", "left bob", "joined bob", "gap bob")
		bob.wasTold("gap alice")
		w.wantErr(bob.Flush(w.Context()), pipe.ErrMessagesLost)
	})
}

func TestAMemberThatKeepsArrivingIsSentEachMessageAgainOnce(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, fickle, ticket := w.player("alice", "websocket").join("voice"), w.player("fickle", "websocket"), w.ticket("fickle", "voice")
		raw, copies := fickle.dialRaw(ticket.Relay, "websocket"), 0
		raw.send(frame.Hello{MinVersion: 1, MaxVersion: 1, Capabilities: frame.CanResume})
		raw.send(frame.Join{Channel: 1, Window: 1 << 20, Token: ticket.Token})
		alice.expect(sdk.EventJoined, "fickle")
		w.must(alice.Send([]byte("never acknowledged"), pipe.Reliable, "fickle"))
		raw.skipTo(frame.TypeData)
		for channel := range uint64(5) {
			raw.send(frame.Join{Channel: 2 + channel, Window: 1 << 20, Token: ticket.Token, Membership: 100 + channel})
			for data, _ := frame.ParseData(raw.skipTo(frame.TypeData)); !data.Notice; data, _ = frame.ParseData(raw.skipTo(frame.TypeData)) {
				copies++
			}
		}
		if copies != 1 {
			w.Fatalf("it was sent again %d times", copies)
		}
	})
}
