package processtest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
)

// neighbours are two players behind real NATs, and a server that both reach.
type neighbours struct {
	*testing.T
	internet   *e2e.Internet
	serve      *e2e.Process
	alice, bob *e2e.Process
	lines      int
}

func startNeighbours(t *testing.T, masqueradeFlags string) *neighbours {
	n := &neighbours{T: t, internet: e2e.NewInternet(t)}
	server := n.internet.Server.With(withSecrets.Env...)
	n.serve = startServer(t, server, "serve", "--bind", e2e.ServerAddress, withMetrics)
	game := server.With(asGameServer(n.serve, apiKey).Env...).With("CULVERT_BROKER_PIN=" + n.serve.Stdout.Field("Broker pin"))
	play := func(player string) *e2e.Process {
		return startPipe(t, n.internet.Home(masqueradeFlags), newTicket(t, game, player, "--direct"), "--delivery=sequenced")
	}
	n.alice, n.bob = play("alice"), play("bob")
	n.alice.Stderr.Await("bob joined")
	n.bob.Stderr.Await("alice joined")
	return n
}

// exchange sends each line once the one before has come, so that only the product could lose one.
func (n *neighbours) exchange(count int, pause time.Duration) {
	n.Helper()
	for range count {
		n.lines++
		line := fmt.Sprintf("line %d\n", n.lines)
		n.alice.Type(line)
		n.bob.Stdout.Await("alice\t" + line)
		n.bob.Type(line)
		n.alice.Stdout.Await("bob\t" + line)
		time.Sleep(pause)
	}
}

// relayed counts the messages that the relay has forwarded.
func (n *neighbours) relayed() int {
	n.Helper()
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return n.internet.Server.Network().Dial(ctx, address)
		},
	}}
	reply, err := client.Get(n.serve.Stdout.Field("Metrics"))
	if err != nil {
		n.Fatal(err)
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		n.Fatal(err)
	}
	return int(scraped(text).value(n.T, `relay_queue_delay_seconds_count{delivery="sequenced"}`))
}

// awaitPath waits for the latest word of both players to be that path.
func (n *neighbours) awaitPath(path string) {
	n.Helper()
	for _, player := range []*e2e.Process{n.alice, n.bob} {
		player.Stderr.AwaitState("path "+path, func(printed string) bool {
			_, latest, _ := strings.Cut(printed[max(strings.LastIndex(printed, "path to "), 0):], ": ")
			return strings.HasPrefix(latest, path)
		})
	}
}

func TestPlayersBehindRealNATsGoDirectAndFallBack(t *testing.T) {
	n := startNeighbours(t, "") // not parallel: a starved process would pass for a dead path
	n.awaitPath("direct")
	n.exchange(100, 0)
	if got := n.relayed(); got != 0 {
		t.Fatalf("the relay carried %d of 200 messages", got)
	}
	n.internet.CutHomes()
	n.awaitPath("relay")
	if n.exchange(10, 0); n.relayed() != 20 {
		t.Fatalf("the relay carried %d of 20 messages", n.relayed())
	}
	n.internet.MendHomes()
	n.awaitPath("direct")
	if n.exchange(10, 0); n.relayed() != 20 {
		t.Fatalf("the relay carried %d more", n.relayed()-20)
	}
}

func TestPlayersBehindRandomPortsStayOnTheRelay(t *testing.T) {
	t.Parallel()
	n := startNeighbours(t, "fully-random")
	n.exchange(100, 40*time.Millisecond) // outlasts a whole try
	if notes := n.alice.Stderr.String() + n.bob.Stderr.String(); n.relayed() != 200 || strings.Contains(notes, "path to") {
		t.Fatalf("the relay carried %d of 200 messages, and the players said:\n%s", n.relayed(), notes)
	}
}
