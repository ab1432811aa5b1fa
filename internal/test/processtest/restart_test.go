package processtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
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

func TestPipesOutliveALostDataDirectoryThroughNewTicket(t *testing.T) {
	t.Parallel()
	shell := withSecrets.With("CULVERT_BIND=127.0.0.1", "CULVERT_DATA_DIR="+t.TempDir())
	serve := startServer(t, shell, "serve", "--broker-port=0", "--pipe-port=0")
	game := newGameServer(t, serve)
	var asked atomic.Int32
	alice, bob := joinBoth(t, game, sdk.Config{NewTicket: func(ctx context.Context, old sdk.Ticket) (sdk.Ticket, error) {
		asked.Add(1)
		return game.Ticket(ctx, old.Match, gameserver.Member{Player: old.Player, Pipe: old.Pipe})
	}})

	serve.Stop()
	startServer(t, shell.With("CULVERT_DATA_DIR="+t.TempDir()),
		"serve", "--broker-port", portOf(t, serve, "Broker URL"), "--pipe-port", portOf(t, serve, "Relay"))
	expectRecovery(t, alice, bob)
	if asked.Load() < 2 {
		t.Errorf("the game was asked for %d tickets, want one for each player", asked.Load())
	}
}

func TestPlayersAndOrdersOutliveAKilledServe(t *testing.T) {
	t.Parallel()
	shell := loopbackServe(t).With("CULVERT_API_KEYS="+apiKey, fmt.Sprint("CULVERT_PIPE_PORT=", testneed.Port(t)),
		"CULVERT_HOLD=5s") // the last leaves wait that long for the kicked player
	usualPort := fmt.Sprint("--broker-port=", testneed.Port(t))
	serve := startServer(t, shell, "serve", usualPort)
	game, ctx := newGameServer(t, serve), t.Context()
	alice, bob := joinBoth(t, game, sdk.Config{})
	muted, kicked, ended := joinAs(t, game, "match", "muted", sdk.Config{}),
		joinAs(t, game, "match", "kicked", sdk.Config{}), joinAs(t, game, "other", "ended", sdk.Config{})
	if err := game.Mute(ctx, "match", "muted", gameserver.AllPipes); err != nil {
		t.Fatal(err)
	}
	serve.Kill()

	// The players cannot find this run, so only the data directory can tell them of its orders.
	serve = startServer(t, shell, "serve")
	hidden := newGameServer(t, serve)
	if err := errors.Join(hidden.Kick(ctx, "match", "kicked", gameserver.AllPipes), hidden.EndMatch(ctx, "other")); err != nil {
		t.Fatal(err)
	}
	serve.Kill()

	startServer(t, shell, "serve", usualPort)
	expectRecovery(t, alice, bob)
	awaitEvent(t, muted, sdk.EventRejoined)
	if muted.Self().Permissions.Send {
		t.Error("the muted player may send again")
	}
	for p, want := range map[*sdk.Pipe]error{kicked: pipe.ErrKicked, ended: pipe.ErrMatchEnded} {
		until(t, want.Error(), func() bool { return p.Err() != nil })
		if !errors.Is(p.Err(), want) {
			t.Errorf("%s closed with %v, want %v", p.Self().Player, p.Err(), want)
		}
	}
	if err := errors.Join(alice.Leave(ctx), bob.Leave(ctx), muted.Leave(ctx)); err != nil {
		t.Error(err)
	}
}

func TestServeNamesADataDirectoryThatItCannotUse(t *testing.T) {
	t.Parallel()
	dir, key := t.TempDir(), save(t, bare.Run(t, "keygen").ExpectSuccess())
	shell := loopbackServe(t).With(withSecrets.Env...).With("CULVERT_DATA_DIR="+dir, "CULVERT_SIGNING_KEY="+key)
	first := startServer(t, shell, "serve")
	shell.Run(t, "serve").ExpectFailure(dir, "its own --data-dir")
	first.Kill()
	path := filepath.Join(dir, "matches.db")
	if err := os.Truncate(path, 100); err != nil {
		t.Fatal(err)
	}
	shell.Run(t, "serve").ExpectFailure(path, "damaged", "restore it")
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
	config.Transports = []transport.Transport{transport.QUIC{}}
	alice = joinAs(t, game, "match", "alice", config)
	config.Transports = []transport.Transport{transport.WebSocket{}}
	bob = joinAs(t, game, "match", "bob", config)
	exchange(t, alice, bob, "before")
	return alice, bob
}

func joinAs(t *testing.T, game *gameserver.Client, match, player string, config sdk.Config) *sdk.Pipe {
	t.Helper()
	ticket, err := game.Ticket(t.Context(), match, gameserver.Member{Player: player, Pipe: "chat"})
	if err != nil {
		t.Fatal(err)
	}
	client := sdk.NewClient(config)
	t.Cleanup(func() { _ = client.Close() }) // the relay may have gone first
	p, err := client.Join(t.Context(), ticket)
	if err != nil {
		t.Fatal(err)
	}
	return p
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
