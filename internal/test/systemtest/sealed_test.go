package systemtest

import (
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
)

func isSealed(payload []byte) bool { return len(payload) > 0 && payload[0]&^1 == 0x0e }

// onSealedPaths runs a test with two members whose paths are up, beside WebSocket and then beside QUIC.
func onSealedPaths(t *testing.T, test func(w *world, alice, bob *member)) {
	t.Helper()
	onTransports(t, []string{sealed, sealedQUIC}, func(w *world, via string) {
		alice, bob := w.pair(via, via)
		time.Sleep(200 * time.Millisecond)
		w.wantSealed(true, alice, bob)
		test(w, alice, bob)
	})
}

// wantSealed checks what both ends of each member's path say.
func (w *world) wantSealed(want bool, members ...*member) {
	w.Helper()
	for _, described := range w.describe().Members {
		for _, m := range members {
			if m.name == described.Player && (m.Stats().Sealed != want || described.Link.Sealed != want) {
				w.Fatalf("%s's path is up: %v, and by the relay %v", m.name, m.Stats().Sealed, described.Link.Sealed)
			}
		}
	}
}

// converse has two members talk through an event, and returns the longest that either went without the other's voice.
func (w *world) converse(alice, bob *member, bobSpeaks bool, event func()) (longestGap time.Duration) {
	w.Helper()
	speakers, journals := []*member{alice}, []*journal{bob.keepJournal()}
	if bobSpeaks {
		speakers, journals = append(speakers, bob), append(journals, alice.keepJournal())
	}
	for _, m := range speakers {
		defer m.speak(20*time.Millisecond, 100)()
	}
	time.Sleep(time.Second)
	event()
	for _, j := range journals {
		numbers, gap := j.numbers(pipe.Unreliable)
		if slices.Sort(numbers); len(slices.Compact(slices.Clone(numbers))) != len(numbers) {
			w.Fatal("a frame came twice")
		}
		j.mu.Lock()
		longestGap = max(longestGap, gap, time.Since(j.times[len(j.times)-1]))
		j.mu.Unlock()
	}
	return longestGap
}

func TestVoiceTakesTheSealedPathAndTheStreamSleeps(t *testing.T) {
	t.Parallel()
	onSealedPaths(t, func(w *world, alice, bob *member) {
		time.Sleep(2 * time.Second)
		var sealedPackets, others atomic.Int64
		w.net.Filter(func(_, _ netip.AddrPort, payload []byte) bool {
			if isSealed(payload) {
				sealedPackets.Add(1)
			} else {
				others.Add(1)
			}
			return true
		})
		gap := w.converse(alice, bob, false, func() { time.Sleep(9 * time.Second) })
		// Each of 500 frames takes two packets, and the pings that do not go with them few more.
		if n := sealedPackets.Swap(0); gap > 20*time.Millisecond || n < 1000 || n > 1150 || others.Swap(0) > 0 {
			w.Fatalf("a gap of %v, with %d sealed packets and %d others", gap, n, others.Load())
		}
		time.Sleep(10 * time.Second)
		sealedPackets.Store(0)
		others.Store(0)
		if time.Sleep(time.Minute); sealedPackets.Load() > 2*2*31 || others.Load() > 2*4*5 {
			w.Fatalf("an idle minute took %d sealed packets and %d others", sealedPackets.Load(), others.Load())
		}
		w.wantSealed(true, alice, bob)
	})
}

func TestVoiceFallsBackWhileSealedDatagramsAreBlocked(t *testing.T) {
	t.Parallel()
	for name, blocked := range map[string]func(from, to string, m *member) bool{
		"both ways":       func(from, to string, m *member) bool { return from == m.ip || to == m.ip },
		"from the player": func(from, _ string, m *member) bool { return from == m.ip },
		"to the player":   func(_, to string, m *member) bool { return to == m.ip },
	} {
		for _, bobSpeaks := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", bobSpeaks), func(t *testing.T) {
				onSealedPaths(t, func(w *world, alice, bob *member) {
					gap := w.converse(alice, bob, bobSpeaks, func() {
						w.net.Filter(func(from, to netip.AddrPort, payload []byte) bool {
							return !isSealed(payload) || !blocked(from.Addr().String(), to.Addr().String(), bob)
						})
						time.Sleep(whenRacing(40*time.Second, 5*time.Second))
						w.wantSealed(false, bob)
						w.net.Filter(nil)
						time.Sleep(1200 * time.Millisecond)
						w.wantSealed(true, bob)
					})
					if gap >= time.Second {
						w.Fatalf("voice stopped for %v", gap)
					}
				})
			})
		}
	}
}

func TestVoiceLosesNothingWhereUDPWasNeverOpen(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		w.net.Filter(func(_, _ netip.AddrPort, _ []byte) bool { return false })
		alice, bob := w.pair("", "")
		if gap := w.converse(alice, bob, true, func() { time.Sleep(5 * time.Second) }); gap > 20*time.Millisecond {
			w.Fatalf("voice stopped for %v", gap)
		}
		w.wantSealed(false, alice, bob)
	})
}

func TestSealedPathFollowsARebinding(t *testing.T) {
	t.Parallel()
	for _, bobSpeaks := range []bool{false, true} {
		onSealedPaths(t, func(w *world, alice, bob *member) {
			gap := w.converse(alice, bob, bobSpeaks, func() {
				bob.host.Rebind()
				time.Sleep(3 * time.Second)
				w.wantSealed(true, bob)
			})
			if gap > 500*time.Millisecond {
				w.Fatalf("voice stopped for %v", gap)
			}
		})
	}
}

func TestDefaultIsWebSocketOnlyBesideSealedDatagrams(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		stripped := w.ticket("carol", "voice") // as from a relay that cannot seal
		for i := range stripped.Relay.Endpoints {
			stripped.Relay.Endpoints[i].Preferred = false
		}
		for m, want := range map[*member]string{
			w.player("alice", "").join("voice"):                                                   "websocket",
			w.player("bob", "", func(c *sdk.Config) { c.NoSealedDatagrams = true }).join("voice"): "quic",
			w.player("carol", "").joinWith(stripped):                                              "quic",
		} {
			if got := m.Stats().Transport; got != want {
				w.Fatalf("%s is on %s, want %s", m.name, got, want)
			}
		}
	})
}

func TestAChangeOfNetworkReplacesADeadStreamBesideALivePath(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("", "")
		time.Sleep(17 * time.Second)
		bob.host.Rebind()
		bob.host.StallTCP()
		began := time.Now()
		alice.says("still there?")
		if got := bob.skipTo(sdk.EventMessage); string(got.Data) != "still there?" || time.Since(began) > 7*time.Second {
			w.Fatalf("%q took %v", got.Data, time.Since(began))
		}
	})
}

func TestASleepingStreamFollowsARebinding(t *testing.T) {
	t.Parallel()
	onSealedPaths(t, func(w *world, alice, bob *member) {
		time.Sleep(17 * time.Second)
		bob.host.Rebind()
		began := time.Now()
		alice.says("still there?")
		if bob.hears("alice", "still there?"); time.Since(began) > 3*time.Second {
			w.Fatalf("it took %v", time.Since(began))
		}
	})
}

func TestSealedPathRidesOutLossAndReportsIt(t *testing.T) {
	t.Parallel()
	onSealedPaths(t, func(w *world, alice, bob *member) {
		lossy := simnet.Link{Delay: 40 * time.Millisecond, Loss: 0.1}
		alice.host.SetLink(lossy, lossy)
		gap := w.converse(alice, bob, true, func() {
			for range 3000 {
				if time.Sleep(10 * time.Millisecond); !alice.Stats().Sealed {
					w.Fatal("the loss was taken for an outage")
				}
			}
		})
		if stats := alice.Stats(); gap > 300*time.Millisecond || !stats.Sealed || stats.Loss < 0.06 || stats.Loss > 0.14 || stats.RTT.Round(time.Millisecond) != 80*time.Millisecond {
			w.Fatalf("a gap of %v, and %+v", gap, stats)
		}
	})
}

// outsider is a socket on a machine of its own, which counts what it is sent.
func (w *world) outsider() (send func([]byte), received *atomic.Int64) {
	socket, err := w.net.Host(w.nextIP()).ListenPacket(":0")
	w.must(err)
	received = new(atomic.Int64)
	w.spawn(func(ctx context.Context) {
		context.AfterFunc(ctx, func() { _ = socket.Close() })
		for buf := make([]byte, 2000); ; {
			n, _, err := socket.ReadFrom(buf)
			if err != nil {
				return
			}
			received.Add(int64(n))
		}
	})
	port := net.UDPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(relayIP), relay.DefaultPipePort))
	return func(datagram []byte) { _, _ = socket.WriteTo(datagram, port) }, received
}

// tap passes on a copy of each sealed datagram that a member sends, as it leaves.
func (w *world) tap(m *member, use func([]byte)) {
	copies := make(chan []byte, 100)
	w.net.Filter(func(from, _ netip.AddrPort, payload []byte) bool {
		if isSealed(payload) && from.Addr().String() == m.ip {
			copies <- slices.Clone(payload)
		}
		return true
	})
	w.spawn(func(ctx context.Context) {
		for {
			select {
			case datagram := <-copies:
				use(datagram)
			case <-ctx.Done():
				w.net.Filter(nil)
				return
			}
		}
	})
}

func TestCopiesRacedInDoNotStealAPath(t *testing.T) {
	t.Parallel()
	onSealedPaths(t, func(w *world, alice, bob *member) {
		send, received := w.outsider()
		var sent atomic.Int64
		w.tap(bob, func(datagram []byte) {
			sent.Add(int64(len(datagram)))
			send(datagram) // the stranger's link is the shorter
		})
		gap := w.converse(alice, bob, true, func() { time.Sleep(10 * time.Second) })
		w.wantSealed(true, bob)
		if gap > 30*time.Millisecond || received.Load() == 0 || received.Load() > sent.Load() {
			w.Fatalf("a gap of %v, and the stranger got %d bytes for %d", gap, received.Load(), sent.Load())
		}
	})
}

func TestBadDatagramsAreCountedAndDrawNothing(t *testing.T) {
	t.Parallel()
	onSealedPaths(t, func(w *world, alice, bob *member) {
		captured := make(chan []byte, 1000)
		w.tap(bob, func(datagram []byte) { captured <- datagram })
		send, received := w.outsider()
		gap := w.converse(alice, bob, true, func() {
			real := <-captured
			altered := func(i int) []byte { return slices.Concat(real[:i], []byte{^real[i]}, real[i+1:]) }
			for _, datagram := range [][]byte{real, real[:20], real[:len(real)-1], altered(5), altered(12), altered(20)} {
				send(datagram)
			}
			time.Sleep(time.Second)
		})
		scrape := httptest.NewRecorder()
		w.relay.Monitor().ServeHTTP(scrape, httptest.NewRequest("GET", "/metrics", nil))
		for reason, count := range map[string]int{"replayed": 1, "malformed": 1, "unknown_path": 1, "forged": 3} {
			w.wantText(scrape.Body.String(), fmt.Sprintf("culvert_relay_sealed_drops_total{reason=%q} %d\n", reason, count))
		}
		if w.wantText(scrape.Body.String(), "culvert_relay_sealed_paths 2\n"); gap > 20*time.Millisecond || received.Load() > 0 {
			w.Fatalf("a gap of %v, and the stranger got %d bytes", gap, received.Load())
		}
	})
}

func TestKeysNeverCrossAStreamInTheClear(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		config := w.relayConfig()
		config.Transports, config.Plaintext = nil, true
		w.startRelay(config)
		inTheClear, overQUIC := w.pair(sealed, "")
		time.Sleep(time.Second)
		w.wantSealed(false, inTheClear)
		w.wantSealed(true, overQUIC)
	})
}

func TestAnIdlePlayerWithNoSealedPathPingsSeldom(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "websocket")
		time.Sleep(10 * time.Second)
		var packets atomic.Int64
		w.net.Filter(func(_, _ netip.AddrPort, _ []byte) bool { return packets.Add(1) > 0 })
		// Each of 25 pings takes a pong and two acknowledgements.
		if time.Sleep(time.Minute); packets.Load() > 4*26 {
			w.Fatalf("an idle minute took %d packets", packets.Load())
		}
		bob.hearsNothing()
		w.must(alice.Err())
	})
}
