package systemtest

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

func withLimits(t *testing.T, limits relay.Limits, test func(w *world)) {
	t.Helper()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		config := w.relayConfig()
		config.Limits = limits
		w.startRelay(config)
		test(w)
	})
}

// housemate is another player at p's address.
func (p *player) housemate(name, via string) *player {
	return p.w.player(name, "", func(config *sdk.Config) {
		config.Network, config.Transports = p.host, append(config.Transports, transportOn(p.host, via))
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
	for _, via := range transportNames {
		t.Run(via, func(t *testing.T) {
			withLimits(t, relay.Limits{MaxConnections: 3, MaxAppShare: 100, MaxConnectionsPerAddress: 2}, func(w *world) {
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
	withLimits(t, relay.Limits{MaxMembers: 2, MaxPipes: 1, MaxStreams: 1}, func(w *world) {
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

func TestALANPartyFitsTheDefaults(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		home := w.player("host", "")
		for n := range 200 {
			home.housemate(fmt.Sprint("guest", n), transportNames[2]).join(fmt.Sprint("table", n/4))
		}
	})
}

func TestLargeMessageCrossesAPathThatHasShrunk(t *testing.T) {
	t.Parallel()
	onBuiltInTransports(t, func(w *world, via string) {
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
		withLimits(t, relay.Limits{MaxBytesPerSecond: 20_000}, func(w *world) {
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
