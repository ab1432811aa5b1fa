package systemtest

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
	"github.com/culvert/culvert/sdk/room"
)

// withLimits has the relay's default transports.
func withLimits(t *testing.T, limits relay.Limits, test func(w *world)) {
	t.Helper()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		config := w.relayConfig()
		config.Limits, config.Transports, config.Rooms = limits, nil, roomConfig()
		w.startRelay(config)
		test(w)
	})
}

var defaultTransportNames = []string{"quic", "websocket", webTransport}

func (w *world) wantRefusals(limit string, count int) {
	w.Helper()
	w.wantMetric(fmt.Sprintf(`limit_refusals_total{limit=%q} %d`, limit, count))
}

// housemate is another player at p's address.
func (p *player) housemate(name, via string) *player {
	return p.w.player(name, "", func(config *sdk.Config) {
		config.Network, config.Transports = p.host, append(config.Transports, clientTransport(p.host, via))
	})
}

func (p *player) meetsLimit(name, words string) {
	p.w.Helper()
	began := time.Now()
	if message := p.refused(p.w.ticket(p.name, name), pipe.ErrLimitReached); !strings.Contains(message, words) {
		p.w.Errorf("the refusal %q lacks %q", message, words)
	}
	if took := time.Since(began); took > 2*time.Second { // the SDK tries a full relay three times
		p.w.Errorf("the refusal took %v", took)
	}
}

func TestNewcomersAreTurnedAwayByNameAndThosePlayingStay(t *testing.T) {
	t.Parallel()
	for _, via := range defaultTransportNames {
		t.Run(via, func(t *testing.T) {
			withLimits(t, relay.Limits{MaxPipeConnections: 3, MaxAppShare: 100, MaxConnectionsPerAddress: 2}, func(w *world) {
				home := w.player("alice", via)
				alice, bob := w.meet(home, home.housemate("bob", via), "chat")
				home.housemate("carol", via).meetsLimit("other", "--max-connections-per-address")
				dave, erin := w.player("dave", via), w.player("erin", via)
				dave.join("other")
				erin.meetsLimit("other", "the relay is full")
				alice.says("still here")
				bob.hears("alice", "still here")

				w.must(dave.client.Close())
				time.Sleep(3 * time.Second)
				erin.join("other")
			})
		})
	}
}

func TestMembersPipesAndStreamsKeepToTheirSettings(t *testing.T) {
	t.Parallel()
	withLimits(t, relay.Limits{MaxMembersPerPipe: 2, MaxPipesPerConnection: 1, MaxStreamsPerConnection: 1}, func(w *world) {
		first := w.player("alice", "quic")
		alice, bob := w.meet(first, w.player("bob", "quic"), "chat")
		w.player("carol", "quic").meetsLimit("chat", "at most 2 members")
		first.meetsLimit("other", "at most 1 pipes")

		opened := make(chan error, 1)
		go func() {
			_, err := alice.OpenStream(w.Context(), "bob", "one")
			opened <- err
		}()
		w.must(bob.expect(sdk.EventStream, "alice").Stream.Accept())
		w.must(<-opened)
		_, err := alice.OpenStream(w.Context(), "bob", "two")
		w.wantErr(err, pipe.ErrLimitReached)
	})
}

func TestALANPartyFitsTheDefaultsAllAtOnce(t *testing.T) {
	t.Parallel()
	withDefaultTransports(t, func(w *world) {
		home := w.player("host", "")
		var party errgroup.Group
		for n := range 200 {
			guest := home.housemate(fmt.Sprint("guest", n), "websocket")
			ticket := w.ticket(guest.name, fmt.Sprint("table", n/4))
			party.Go(func() error {
				time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
				_, err := guest.client.Join(w.Context(), ticket)
				return err
			})
		}
		w.must(party.Wait())
	})
}

func TestStrangersHoldNoPlaceOfAPlayers(t *testing.T) {
	t.Parallel()
	withLimits(t, relay.Limits{MaxPipeConnections: 2, MaxAppShare: 100, MaxHandshakes: 3}, func(w *world) {
		var strangers []*rawClient
		for range 3 {
			strangers = append(strangers, w.player("stranger", "").dialRaw(w.relay.Info(), "websocket"))
		}
		w.pair("quic", "websocket")
		strangers[0].wantClose(pipe.ErrLimitReached)
		strangers[2].wantClose(pipe.ErrJoinTimeout)
		w.wantRefusals("max_handshakes", 1)
	})
}

func TestAFullRelayTakesBackAPlayerWhoWasCutOff(t *testing.T) {
	t.Parallel()
	withLimits(t, relay.Limits{MaxPipeConnections: 2, MaxAppShare: 100}, func(w *world) {
		alice, bob := w.pair("websocket", "websocket")
		w.player("carol", "quic").meetsLimit("voice", "the relay is full")
		bob.unplug() // so its old connection keeps its place
		back := w.player("bob", "quic").join("voice")
		alice.says("welcome back")
		back.skipTo(sdk.EventMessage)
	})
}

func TestOneAppLeavesRoomForAnother(t *testing.T) {
	t.Parallel()
	withLimits(t, relay.Limits{MaxPipeConnections: 11}, func(w *world) { // and so a capacity of 10
		for n := range 9 {
			w.player(fmt.Sprint("player", n), "websocket").join("chat")
		}
		w.player("tenth", "websocket").meetsLimit("chat", "--max-app-share")
		time.Sleep(2 * time.Second)
		ticket, err := w.gameServer(brokerIP, otherAPIKey).Ticket(w.Context(), "new", gameserver.Member{Player: "zoe", Pipe: "chat"})
		w.must(err)
		w.player("zoe", "websocket").joinWith(ticket)
	})
}

// halfOpen begins handshakes from one machine that hears no answer but the proof of its address.
func (w *world) halfOpen(via string, count int) {
	p := w.player("stranger", "")
	if via == "websocket" {
		for range count {
			_, err := p.host.Dial(w.Context(), fmt.Sprint(relayIP, ":", relay.DefaultPipePort))
			w.must(err)
		}
		return
	}
	const retrySize = 300
	w.net.Filter(func(_, to netip.AddrPort, payload []byte) bool {
		return to.Addr().String() != p.ip || len(payload) < retrySize
	})
	for range count {
		w.spawn(func(ctx context.Context) {
			_, _ = transportOn(p.host, via).Dial(ctx, fmt.Sprint("quic://", relayIP, ":", relay.DefaultPipePort), &tls.Config{ServerName: "relay"})
		})
		time.Sleep(time.Millisecond)
	}
}

func TestOneAddressCannotTakeAllTheHandshakes(t *testing.T) {
	t.Parallel()
	// Over QUIC 20 need not prove their address, and each of the rest is refused for both packets of its first message.
	for via, refused := range map[string]int{"websocket": 56, "quic": 2 * 36} {
		t.Run(via, func(t *testing.T) {
			withLimits(t, relay.Limits{MaxHandshakes: 40, MaxHandshakesPerAddress: 4}, func(w *world) {
				w.halfOpen(via, 60)
				time.Sleep(200 * time.Millisecond)
				w.wantRefusals("max_handshakes_per_address", refused)
				w.pair(via, via)
			})
		})
	}
}

func TestHandshakesKeepToTheirPace(t *testing.T) {
	t.Parallel()
	withLimits(t, relay.Limits{MaxHandshakesPerSecond: 1}, func(w *world) {
		alice, bob := w.pair("websocket", "websocket")
		began := time.Now()
		w.player("carol", "websocket").join("other")
		if waited := time.Since(began); waited < 800*time.Millisecond {
			w.Fatalf("the third handshake waited only %v", waited)
		}
		alice.says("still here")
		bob.hears("alice", "still here")
	})
}

func TestACrowdThatComesAtOnceIsRetriedAndThenToldThatTheRelayIsBusy(t *testing.T) {
	t.Parallel()
	for _, crowd := range []struct {
		via                                      string
		perSecond, size, leastJoined, mostJoined int
	}{{"quic", 1, 120, 120, 120}, {"websocket", 5, 40, 40, 40}, {"websocket", 1, 40, 10, 35}} {
		withLimits(t, relay.Limits{MaxHandshakesPerSecond: crowd.perSecond}, func(w *world) {
			var joining sync.WaitGroup
			var joined atomic.Int64
			tickets := make([]sdk.Ticket, crowd.size)
			for n := range tickets {
				tickets[n] = w.ticket(fmt.Sprint("p", n), "crowd")
			}
			for n, ticket := range tickets {
				p := w.player(ticket.Player, crowd.via)
				joining.Go(func() {
					time.Sleep(time.Duration(n) * 10 * time.Microsecond)
					if _, err := p.client.Join(w.Context(), ticket); err == nil {
						joined.Add(1)
					} else if !errors.Is(err, pipe.ErrBusy) {
						w.Errorf("%+v: %v", crowd, err)
					}
				})
			}
			if joining.Wait(); int(joined.Load()) < crowd.leastJoined || int(joined.Load()) > crowd.mostJoined {
				w.Errorf("%d got in, of %+v", joined.Load(), crowd)
			}
		})
	}
}

func TestARelayThatDropsHandshakesButAnswersProbesIsBusy(t *testing.T) {
	t.Parallel()
	isHandshake := func(payload []byte) bool { return len(payload) > 0 && payload[0]&0x80 != 0 }
	for _, test := range []struct {
		dropsFor, within time.Duration
		drops            func(payload []byte) bool
		want             error
	}{
		{12 * time.Second, 14 * time.Second, isHandshake, nil},
		{time.Hour, 35 * time.Second, isHandshake, pipe.ErrBusy},
		{time.Hour, 6 * time.Second, func([]byte) bool { return true }, pipe.ErrUnreachable},
		{time.Hour, 6 * time.Second, func(payload []byte) bool { return len(payload) > 1000 }, pipe.ErrUnreachable},
	} {
		inWorld(t, func(w *world) {
			ticket, began := w.ticket("alice", "voice"), time.Now()
			w.net.Filter(func(_, _ netip.AddrPort, payload []byte) bool {
				return time.Since(began) > test.dropsFor || !test.drops(payload)
			})
			if _, err := w.player("alice", "quic").client.Join(w.Context(), ticket); !errors.Is(err, test.want) || time.Since(began) > test.within {
				w.Errorf("after %v: %v, want %v within %v", time.Since(began), err, test.want, test.within)
			}
		})
	}
}

func TestRoomsCountConnectionsByAddress(t *testing.T) {
	t.Parallel()
	withLimits(t, relay.Limits{MaxConnectionsPerAddress: 2}, func(w *world) {
		home := w.player("host", "")
		code := home.hostRoom(8).Code()
		guest := home.joinRoom(code)
		_, err := room.Join(w.Context(), home.roomConfig(), code)
		w.wantErr(err, room.ErrRejected)
		w.wantRefusals("max_connections_per_address", 1)
		w.player("neighbour", "").joinRoom(code)
		w.must(guest.Close())
		time.Sleep(time.Second)
		home.joinRoom(code)
	})
}

func TestLargeMessageCrossesAPathThatHasShrunk(t *testing.T) {
	t.Parallel()
	onDatagramTransports(t, func(w *world, via string) {
		alice, bob := w.pair(via, via)
		narrow := simnet.Link{Delay: nearby.Delay, MaxPayload: 1200}
		bob.host.SetLink(narrow, narrow)
		message := numbered(1, 100_000)
		w.must(alice.Broadcast(message, pipe.Reliable))
		if got := bob.expect(sdk.EventMessage, "alice"); !bytes.Equal(got.Data, message) {
			w.Errorf("got %d bytes", len(got.Data))
		}
	})
}

func TestTheLowerOfTheRelaysRateAndTheTicketsHolds(t *testing.T) {
	t.Parallel()
	for granted, want := range map[int]int{0: 20_000, 1_000_000: 20_000, 10_000: 10_000} {
		withLimits(t, relay.Limits{MaxMemberBytesPerSecond: 20_000}, func(w *world) {
			recording := w.player("bob", "websocket").join("chat").record()
			w.player("alice", "websocket").joinWith(
				w.ticketFor(gameserver.Member{Player: "alice", Pipe: "chat", BytesPerSecond: granted})).flood(2000)
			time.Sleep(20 * time.Second)
			if got := recording.take().reliableBytes / 20; got < want*8/10 || got > want*12/10 {
				w.Errorf("a ticket for %d bytes a second carried %d, want %d", granted, got, want)
			}
		})
	}
}
