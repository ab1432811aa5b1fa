package processtest

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

func TestPipesOutliveAKilledRelay(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	relay := startRelay(t, broker, "0")
	alice, bob := joinBoth(t, newGameServer(t, broker), sdk.Config{})

	relay.Kill()
	startRelay(t, broker, portOf(t, relay, "Relay"))
	expectRecovery(t, alice, bob)
}

func TestPipesOutliveARestartOfServeThroughNewTicket(t *testing.T) {
	t.Parallel()
	shell := bare.With("CULVERT_API_KEYS="+apiKey, "CULVERT_BIND=127.0.0.1", "CULVERT_DATA_DIR="+t.TempDir())
	serve := startServer(t, shell, "serve", "--broker-port=0", "--pipe-port=0")
	game := newGameServer(t, serve)
	var asked atomic.Int32
	alice, bob := joinBoth(t, game, sdk.Config{NewTicket: func(ctx context.Context, old sdk.Ticket) (sdk.Ticket, error) {
		asked.Add(1)
		return game.Ticket(ctx, old.Match, gameserver.Member{Player: old.Player, Pipe: old.Pipe})
	}})

	serve.Stop()
	startServer(t, shell,
		"serve", "--broker-port", portOf(t, serve, "Broker URL"), "--pipe-port", portOf(t, serve, "Relay"))
	expectRecovery(t, alice, bob)
	if asked.Load() < 2 {
		t.Errorf("the game was asked for %d tickets, want one for each player", asked.Load())
	}
}

func newGameServer(t *testing.T, broker *e2e.Process) *gameserver.Client {
	t.Helper()
	game, err := gameserver.NewClient(gameserver.Config{BrokerURL: brokerURL(broker), APIKey: apiKey})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = game.Close() })
	return game
}

func joinBoth(t *testing.T, game *gameserver.Client, config sdk.Config) (alice, bob *sdk.Pipe) {
	t.Helper()
	join := func(player string, via transport.Transport) *sdk.Pipe {
		ticket, err := game.Ticket(t.Context(), "match", gameserver.Member{Player: player, Pipe: "chat"})
		if err != nil {
			t.Fatal(err)
		}
		config.Transports = []transport.Transport{via}
		client := sdk.NewClient(config)
		t.Cleanup(func() { _ = client.Close() }) // the relay may have gone first
		p, err := client.Join(t.Context(), ticket)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	alice, bob = join("alice", transport.QUIC{}), join("bob", transport.WebSocket{})
	exchange(t, alice, bob, "before")
	return alice, bob
}

// expectRecovery only logs the time, which on a busy machine says little. [e2e.Patience] bounds it.
func expectRecovery(t *testing.T, alice, bob *sdk.Pipe) {
	t.Helper()
	start := time.Now()
	awaitEvent(t, alice, sdk.EventRejoined)
	awaitEvent(t, bob, sdk.EventRejoined)
	exchange(t, alice, bob, "after")
	t.Logf("talking again %v after the relay was ready", time.Since(start).Round(time.Millisecond))
}

func exchange(t *testing.T, alice, bob *sdk.Pipe, text string) {
	t.Helper()
	for from, to := range map[*sdk.Pipe]*sdk.Pipe{alice: bob, bob: alice} {
		if err := from.Broadcast([]byte(text), pipe.Reliable); err != nil {
			t.Fatal(err)
		}
		got := awaitEvent(t, to, sdk.EventMessage)
		expectText(t, got.From+": "+string(got.Data), from.Self().Player+": "+text)
	}
}

func awaitEvent(t *testing.T, p *sdk.Pipe, kind sdk.EventKind) sdk.Event {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), e2e.Patience)
	defer cancel()
	for event := range p.Events(ctx) {
		if event.Kind == kind {
			return event
		}
	}
	t.Fatalf("%s got no %v event; the pipe's error is %v", p.Self().Player, kind, p.Err())
	return sdk.Event{}
}
