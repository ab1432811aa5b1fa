package systemtest

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
	"github.com/culvert/culvert/sdk/gameserver"
)

// socketsToRelay are QUIC's and the sealed path's.
const socketsToRelay = 2

// farRelay runs a test in which the way through the relay is 40 ms longer than the direct one.
func farRelay(t *testing.T, test func(w *world)) {
	t.Helper()
	inWorld(t, func(w *world) {
		w.net.Host(relayIP).SetLink(nearby, nearby)
		test(w)
	})
}

func (p *player) directTicket(name string) sdk.Ticket {
	return p.w.ticketFor(gameserver.Member{Player: p.name, Pipe: name, Direct: true})
}

func (p *player) joinDirect(name string) *member { return p.joinWith(p.directTicket(name)) }

// behind puts the player behind a NAT of its own, unless the kind is 0.
func (p *player) behind(kind simnet.NATKind) *player {
	if kind != 0 {
		p.w.net.NAT(fmt.Sprintf("203.0.113.%d", p.w.players), kind).Hide(p.host)
	}
	return p
}

func (m *member) pathTo(player string) sdk.Path {
	for _, other := range m.Members() {
		if other.Player == player {
			return other.Path
		}
	}
	m.w.Fatalf("%s does not list %s", m.name, player)
	return 0
}

// movesTo discards events until the path to a player changes.
func (m *member) movesTo(path sdk.Path, player string) error {
	m.w.Helper()
	for {
		if event := m.skipTo(sdk.EventPath); event.From == player {
			if event.Path != path {
				m.w.Fatalf("%s's path to %s became %v (%v), want %v", m.name, player, event.Path, event.Err, path)
			}
			return event.Err
		}
	}
}

func (w *world) goDirect(first, second *player, name string) (a, b *member) {
	w.Helper()
	a, b = first.joinDirect(name), second.joinDirect(name)
	w.must(a.movesTo(sdk.PathDirect, second.name))
	w.must(b.movesTo(sdk.PathDirect, first.name))
	return a, b
}

func (w *world) directPair() (alice, bob *member) {
	w.Helper()
	return w.goDirect(w.player("alice", sealedQUIC), w.player("bob", sealedQUIC), "voice")
}

// cut drops the UDP from one player to another, and with both set the other way too.
func (w *world) cut(from, to *member, both bool) {
	w.net.Filter(func(source, target netip.AddrPort, _ []byte) bool {
		a, b := source.Addr().String(), target.Addr().String()
		return (a != from.ip || b != to.ip) && (!both || a != to.ip || b != from.ip)
	})
}

// passes checks that an unreliable message arrives, and by which path.
func (w *world) passes(from, to *member, path sdk.Path) {
	w.Helper()
	w.must(from.Send([]byte("frame"), pipe.Unreliable, to.name))
	if got := to.skipTo(sdk.EventMessage); got.From != from.name || got.Path != path {
		w.Fatalf("%s got a message from %s by the %v path, want %v", to.name, got.From, got.Path, path)
	}
}

// journal keeps every event of a member, with its time.
type journal struct {
	mu     sync.Mutex
	events []sdk.Event
	times  []time.Time
}

func (m *member) keepJournal() *journal {
	j := new(journal)
	m.w.spawn(func(ctx context.Context) {
		for event := range m.Events(ctx) {
			j.mu.Lock()
			j.events, j.times = append(j.events, event), append(j.times, time.Now())
			j.mu.Unlock()
		}
	})
	return j
}

// numbers lists the numbered messages of one delivery as they came, and the longest wait between two.
func (j *journal) numbers(delivery pipe.Delivery) (numbers []int, longestGap time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var last time.Time
	for i, event := range j.events {
		if event.Kind == sdk.EventMessage && event.Delivery == delivery {
			if numbers = append(numbers, numberOf(event.Data)); !last.IsZero() {
				longestGap = max(longestGap, j.times[i].Sub(last))
			}
			last = j.times[i]
		}
	}
	return numbers, longestGap
}

// talk sends a numbered message of each delivery 50 times a second. Stopping it returns how many.
func (m *member) talk() (stop func() int) {
	var sent atomic.Int64
	end := m.w.every(20*time.Millisecond, func(n int) {
		for _, delivery := range deliveries {
			m.w.must(m.Broadcast(numbered(n, 100), delivery))
		}
		sent.Add(1)
	})
	return func() int {
		end()
		time.Sleep(time.Second)
		return int(sent.Load())
	}
}

// wantCall checks every promise of the three deliveries, and returns how many unreliable messages were lost.
func (w *world) wantCall(j *journal, sent int) (lost int) {
	w.Helper()
	reliable, _ := j.numbers(pipe.Reliable)
	unreliable, _ := j.numbers(pipe.Unreliable)
	sequenced, _ := j.numbers(pipe.Sequenced)
	distinct := func(numbers []int) int { return len(slices.Compact(slices.Sorted(slices.Values(numbers)))) }
	switch {
	case len(reliable) != sent || !slices.IsSorted(reliable) || distinct(reliable) != sent:
		w.Fatalf("%d of %d reliable messages came, or not once and in order", len(reliable), sent)
	case distinct(unreliable) != len(unreliable):
		w.Fatal("an unreliable message came twice")
	case !slices.IsSorted(sequenced) || distinct(sequenced) != len(sequenced) || len(sequenced) < len(unreliable)*9/10:
		w.Fatalf("sequenced messages went backwards, or only %d came", len(sequenced))
	}
	return sent - len(unreliable)
}

func TestEveryPairingOfNATsMatchesTheManual(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/direct.md")
	if err != nil {
		t.Fatal(err)
	}
	for first := range simnet.Symmetric + 1 {
		_, row, _ := strings.Cut(string(manual), "\n| **"+first.String()+"** |")
		for second := range simnet.Symmetric + 1 {
			t.Run(fmt.Sprint(first, " with ", second), func(t *testing.T) {
				farRelay(t, func(w *world) {
					want := sdk.PathDirect
					if min(first, second) >= simnet.PortRestricted && max(first, second) == simnet.Symmetric {
						want = sdk.PathRelay
					}
					if shown := strings.TrimSpace(strings.Split(row, "|")[second]); shown != want.String() {
						w.Errorf("the manual says %q, want %v", shown, want)
					}
					alice := w.player("alice", "").behind(first).joinDirect("voice")
					bob := w.player("bob", "").behind(second).joinDirect("voice")
					heard, stop := alice.keepJournal(), bob.talk()
					time.Sleep(1500 * time.Millisecond)
					if lost := w.wantCall(heard, stop()); lost > 0 {
						w.Errorf("%d messages were lost", lost)
					}
					if alice.pathTo("bob") != want || bob.pathTo("alice") != want {
						w.Fatalf("the path is %v (%v), want %v", alice.pathTo("bob"), alice.StatsTo("bob").PathErr, want)
					}
					w.passes(alice, bob, want)
				})
			})
		}
	}
}

func TestPlayersBehindOneNATUseTheirLocalAddresses(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		nat, first, second := w.net.NAT("203.0.113.1", simnet.Symmetric), w.player("alice", ""), w.player("bob", "websocket")
		nat.Hide(first.host)
		nat.Hide(second.host)
		alice, bob := w.goDirect(first, second, "voice")
		w.passes(bob, alice, sdk.PathDirect)
	})
}

func TestOneDirectConnectionServesEveryPipe(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		camera, screen := w.goDirect(alice.player, bob.player, "camera")
		if got := alice.host.Stats().UDPSockets; got != socketsToRelay+1 {
			w.Fatalf("alice has %d sockets, want those to the relay and one to bob", got)
		}
		w.must(alice.Close())
		bob.expect(sdk.EventLeft, "alice")

		before, frame := w.net.Host(relayIP).Stats().BytesSent, randomBytes(100_000)
		w.must(camera.Broadcast(frame, pipe.Sequenced))
		if got := screen.expect(sdk.EventMessage, "alice"); !slices.Equal(got.Data, frame) || got.Path != sdk.PathDirect {
			w.Fatalf("%d bytes came by the %v path", len(got.Data), got.Path)
		}
		if relayed := w.net.Host(relayIP).Stats().BytesSent - before; relayed > 10_000 {
			w.Fatalf("the relay sent %d bytes meanwhile", relayed)
		}
		if stats := camera.StatsTo("bob"); stats.Path != sdk.PathDirect || stats.RTT < 40*time.Millisecond {
			w.Fatalf("got %+v", stats)
		}
		w.must(camera.Close())
		time.Sleep(time.Second)
		if got := bob.host.Stats().UDPSockets; got != socketsToRelay {
			w.Fatalf("bob still has %d sockets", got)
		}
	})
}

func TestOnePlayerOnTwoMachinesHasTwoPaths(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		camera, phone := w.goDirect(alice.player, w.player("bob", ""), "camera")
		w.passes(alice, bob, sdk.PathDirect)
		w.passes(camera, phone, sdk.PathDirect)
	})
}

func TestBroadcastReachesMembersOnBothPathsOnce(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		carol := w.player("carol", "").join("voice")
		alice.expect(sdk.EventJoined, "carol")
		journals, stop := []*journal{bob.keepJournal(), carol.keepJournal()}, alice.talk()
		time.Sleep(time.Second)
		sent := stop()
		if lost := w.wantCall(journals[0], sent) + w.wantCall(journals[1], sent); lost > 0 {
			w.Fatalf("%d messages were lost", lost)
		}
	})
}

func TestOnlySmallPipesGoDirect(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		w.player("carol", "").joinDirect("voice")
		dan := w.player("dan", "").joinDirect("voice")
		time.Sleep(2 * time.Second)
		w.passes(dan, bob, sdk.PathDirect)
		w.passes(dan, alice, sdk.PathDirect)

		fifth := w.player("erin", "").join("voice")
		w.wantErr(alice.movesTo(sdk.PathRelay, "bob"), pipe.ErrPathWithdrawn)
		w.passes(alice, bob, sdk.PathRelay)
		w.must(fifth.Close())
		w.must(alice.movesTo(sdk.PathDirect, "bob"))
	})
}

func TestDirectMembersIsASetting(t *testing.T) {
	t.Parallel()
	for limit, want := range map[int]sdk.Path{1: sdk.PathRelay, 2: sdk.PathDirect} {
		emptyWorld(t, func(w *world) {
			w.startBroker()
			config := w.relayConfig()
			config.DirectMembers = limit
			w.startRelay(config)
			alice, bob := w.player("alice", "").joinDirect("voice"), w.player("bob", "").joinDirect("voice")
			time.Sleep(3 * time.Second)
			w.passes(alice, bob, want)
		})
	}
}

func TestSlowerDirectPathIsNotUsed(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		first, second := w.player("alice", ""), w.player("bob", "")
		w.net.Detour(first.host, second.host, 25*time.Millisecond)
		alice, bob := first.joinDirect("voice"), second.joinDirect("voice")
		alice.expect(sdk.EventJoined, "bob")
		alice.hearsNothing()
		alice.hearsNothing()
		w.wantErr(bob.StatsTo("alice").PathErr, pipe.ErrPathSlower)

		w.net.Detour(first.host, second.host, 15*time.Millisecond)
		w.must(alice.movesTo(sdk.PathDirect, "bob"))
		w.net.Detour(first.host, second.host, 60*time.Millisecond)
		w.wantErr(alice.movesTo(sdk.PathRelay, "bob"), pipe.ErrPathSlower)
	})
}

func TestCuttingTheDirectPathMidCall(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(w *world, alice, bob *member){
		"both ways":    func(w *world, alice, bob *member) { w.cut(alice, bob, true) },
		"the way out":  func(w *world, alice, bob *member) { w.cut(alice, bob, false) },
		"the way back": func(w *world, alice, bob *member) { w.cut(bob, alice, false) },
		"a new port":   func(_ *world, alice, _ *member) { alice.host.Rebind() },
	} {
		t.Run(name, func(t *testing.T) {
			farRelay(t, func(w *world) {
				alice, bob := w.directPair()
				heard, stop := bob.keepJournal(), alice.talk()
				time.Sleep(time.Second)
				cut(w, alice, bob)
				began := time.Now()
				w.wantErr(alice.movesTo(sdk.PathRelay, "bob"), pipe.ErrTimeout)
				took := time.Since(began)
				time.Sleep(2 * time.Second)
				w.net.Filter(nil)
				w.must(alice.movesTo(sdk.PathDirect, "bob"))
				time.Sleep(time.Second)

				lost := time.Duration(w.wantCall(heard, stop())) * 20 * time.Millisecond
				_, gap := heard.numbers(pipe.Unreliable)
				if w.Logf("back on the relay after %v, with %v of voice lost", took, lost); max(took, lost, gap) >= time.Second {
					w.Fatalf("the longest silence was %v", gap)
				}
			})
		})
	}
}

func TestDirectPathHoldsThroughLossAndJitter(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		rough := simnet.Link{Delay: 10 * time.Millisecond, Jitter: 10 * time.Millisecond, Loss: 0.02, Duplicate: 0.02}
		alice.host.SetLink(rough, rough)
		heard, stop := bob.keepJournal(), alice.talk()
		time.Sleep(20 * time.Second)
		w.wantCall(heard, stop())
		alice.hearsNothing()
	})
}

func TestTriesBackOff(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		var tries atomic.Int32
		first := w.player("alice", "").behind(simnet.Symmetric)
		w.net.Filter(func(from, _ netip.AddrPort, payload []byte) bool {
			if strings.HasPrefix(string(payload), "\x0aCVP") && from.Addr().String() == "203.0.113.1" {
				tries.Add(1)
			}
			return true
		})
		alice := first.joinDirect("voice")
		w.player("bob", "").behind(simnet.Symmetric).joinDirect("voice")
		time.Sleep(2 * time.Minute)
		if w.wantErr(alice.StatsTo("bob").PathErr, pipe.ErrUnreachable); tries.Load() < 6 || tries.Load() > 9 {
			w.Fatalf("%d tries in two minutes", tries.Load())
		}
	})
}

func TestFileMovesToTheDirectPathAndResumesWhenItIsCut(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.player("alice", "").joinDirect("files"), w.player("bob", "").joinDirect("files")
		alice.host.SetLink(simnet.Link{Delay: 10 * time.Millisecond, BitsPerSecond: 10e6}, nearby)
		alice.expect(sdk.EventJoined, "bob")
		data, saved := randomBytes(4<<20), bob.saveFiles(w.TempDir(), files.ReceiveOptions{})
		var relayedBeforeCut int
		var cutAt time.Time
		var stalled time.Duration
		result := alice.sendBob(w.fileOf(data), files.SendOptions{Progress: func(at files.Progress) {
			if cutAt.IsZero() && at.Done > 3<<20 {
				relayedBeforeCut, cutAt = w.net.Host(relayIP).Stats().BytesReceived, time.Now()
				w.cut(alice, bob, true)
			} else if stalled == 0 && at.Resumed > 3<<20 {
				stalled = time.Since(cutAt)
			}
		}})
		w.must(result.Err)
		saved.wantOnly(map[string][]byte{"map.bin": data})
		w.Logf("the relay carried %d bytes before the cut, and the file resumed after %v", relayedBeforeCut, stalled)
		if relayedBeforeCut > 1<<20 || result.Sent > 5<<20 || stalled == 0 || stalled > 1500*time.Millisecond {
			w.Fatalf("%d bytes were sent", result.Sent)
		}
	})
}

func TestLeaveWaitsForADirectStream(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		near, far := w.connect(alice, bob)
		lossy := simnet.Link{Delay: 10 * time.Millisecond, Loss: 0.02}
		bob.host.SetLink(nearby, lossy)
		w.write(near, randomBytes(200_000))
		w.must(near.Close())
		w.must(alice.Leave(w.Context()))
		if w.wantAll(far, randomBytes(200_000)); far.Path() != sdk.PathDirect {
			w.Fatal("the stream took the relay")
		}
	})
}

func TestOrdersHoldOnADirectPathPipeByPipe(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		camera, screen := w.goDirect(alice.player, bob.player, "camera")
		near, far := w.connect(alice, bob)
		w.must(w.game.Mute(w.Context(), "match", "alice", "voice"))
		w.wantBroken(near, pipe.ErrNotPermitted)
		w.wantBroken(far, pipe.ErrNotPermitted)
		w.passes(camera, screen, sdk.PathDirect)
		w.passes(bob, alice, sdk.PathDirect)
		bob.skipTo(sdk.EventPermissions)

		w.must(w.game.SetPermissions(w.Context(), "match", "alice", "voice", api.PermissionChange{Receive: new(false)}))
		bob.skipTo(sdk.EventPermissions)
		before := alice.host.Stats().BytesReceived
		w.must(bob.Broadcast(randomBytes(100_000), pipe.Unreliable))
		_, err := bob.OpenStream(w.Context(), "alice", "map")
		w.wantErr(err, pipe.ErrRefused)
		if time.Sleep(time.Second); alice.host.Stats().BytesReceived-before > 10_000 {
			w.Fatal("bob sent to a member who may not receive")
		}

		near, far = w.connect(camera, screen)
		w.must(w.game.Kick(w.Context(), "match", "alice", "camera"))
		w.wantBroken(far, pipe.ErrNoSuchMember)
		if _, err := near.Read(make([]byte, 1)); err == nil || bob.pathTo("alice") != sdk.PathDirect {
			w.Fatal("the kick missed its pipe's stream, or reached another pipe")
		}
	})
}

func TestBlockEndsADirectPathUntilItIsLifted(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		w.must(bob.Block("alice"))
		w.wantErr(bob.movesTo(sdk.PathRelay, "alice"), pipe.ErrPathWithdrawn)
		w.must(alice.Broadcast([]byte("unwanted"), pipe.Unreliable))
		bob.hearsNothing()
		w.must(bob.Unblock("alice"))
		w.must(bob.movesTo(sdk.PathDirect, "alice"))
	})
}

func TestDirectPathsStopWithoutWordFromTheRelay(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		w.killBroker() // or bob would give the connection up sooner
		began := time.Now()
		w.net.Filter(func(from, to netip.AddrPort, _ []byte) bool {
			return from.Addr().String() != relayIP || to.Addr().String() != bob.ip
		})
		time.Sleep(8 * time.Second)
		w.passes(alice, bob, sdk.PathDirect)
		w.wantErr(bob.movesTo(sdk.PathRelay, "alice"), pipe.ErrPathWithdrawn)
		if took := time.Since(began); took > 10*time.Second+100*time.Millisecond {
			w.Fatalf("it took %v", took)
		}
		if time.Sleep(5 * time.Second); alice.pathTo("bob") != sdk.PathRelay {
			w.Fatal("alice still sends directly")
		}
		w.net.Filter(nil)
		w.must(bob.movesTo(sdk.PathDirect, "alice"))
	})
}

func TestKickWhileOfflineClosesDirectPaths(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		w.net.Filter(func(from, to netip.AddrPort, _ []byte) bool {
			return from.Addr().String() != relayIP || to.Addr().String() != alice.ip
		})
		w.must(w.game.Kick(w.Context(), "match", "alice", ""))
		w.wantErr(bob.expect(sdk.EventLeft, "alice").Err, pipe.ErrKicked)
		_ = alice.Broadcast([]byte("still here"), pipe.Unreliable) // the broker may have told her by now
		bob.hearsNothing()
		if alice.closesFor(pipe.ErrKicked); bob.host.Stats().UDPSockets != socketsToRelay {
			w.Fatal("bob kept the direct path's socket")
		}
	})
}

func TestDirectPathReturnsAfterARelayRestart(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		w.killRelay()
		w.startRelay(w.relayConfig())
		alice.skipTo(sdk.EventRejoined)
		w.must(alice.movesTo(sdk.PathDirect, "bob"))
		w.passes(alice, bob, sdk.PathDirect)
	})
}

func TestLeaveReportsAStreamThatWasLostWithItsPath(t *testing.T) {
	t.Parallel()
	for want, lose := range map[pipe.Reason]func(w *world, alice, bob *member){
		pipe.ErrConnectionLost: func(w *world, alice, bob *member) { w.cut(alice, bob, true) },
		pipe.ErrPathWithdrawn:  func(w *world, _, bob *member) { w.must(bob.Block("alice")) },
	} {
		farRelay(t, func(w *world) {
			alice, bob := w.directPair()
			w.goDirect(alice.player, bob.player, "another")
			near, _ := w.connect(alice, bob)
			w.write(near, randomBytes(200_000))
			w.must(near.Close())
			lose(w, alice, bob)
			time.Sleep(2 * time.Second)
			w.wantErr(alice.Leave(w.Context()), want)
		})
	}
}

func TestLongLossyDirectPathDoesNotFlap(t *testing.T) {
	t.Parallel()
	for _, link := range []simnet.Link{{Delay: 160 * time.Millisecond}, {Delay: 75 * time.Millisecond, Loss: 0.01}} {
		farRelay(t, func(w *world) {
			first, second := w.player("alice", ""), w.player("bob", "")
			first.host.SetLink(link, link)
			second.host.SetLink(link, link)
			alice, _ := w.goDirect(first, second, "voice")
			time.Sleep(time.Minute)
			alice.hearsNothing()
		})
	}
}

func TestPairThatIsSwitchedTooOftenComesBack(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		for range 30 {
			w.must(bob.Block("alice"))
			w.must(bob.Unblock("alice"))
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(10 * time.Second)
		w.passes(alice, bob, sdk.PathDirect)
	})
}
