package systemtest

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/internal/test/testtransport"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// The addresses exist only inside the simulated network.
const (
	brokerIP    = "192.0.2.1"
	relayIP     = "192.0.2.2"
	spareIP     = "192.0.2.9"
	gameIP      = "192.0.2.3"
	relaySecret = "a relay secret for the tests"
	apiKey      = "first-app-key-0123456789"
	otherAPIKey = "other-app-key-0123456789"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	// transportNames includes one that is written against the public interface alone.
	transportNames = []string{"quic", "websocket", "tls"}
	// nearby is a player's link unless a test says otherwise.
	nearby = simnet.Link{Delay: 10 * time.Millisecond}
)

func transportOn(host *simnet.Host, name string) transport.Transport {
	switch name {
	case "quic":
		return transport.QUIC{Network: host}
	case "websocket":
		return transport.WebSocket{Network: host}
	}
	return testtransport.Transport{Network: host}
}

// world is a network, and whatever a test starts on it. All is stopped when the test ends.
type world struct {
	*testing.T
	net        *simnet.Network
	signingKey ed25519.PrivateKey
	game       *gameserver.Client
	brokerPin  string
	relay      *relay.Relay
	killRelay  func()
	killBroker func()
	players    int
}

// emptyWorld runs a test on a fake clock, with nothing started.
func emptyWorld(t *testing.T, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, net: simnet.New(1), signingKey: token.GenerateKey()}
		t.Cleanup(w.net.Close)
		test(w)
	})
}

// inWorld runs a test with a broker and a relay that are separate machines.
func inWorld(t *testing.T, test func(w *world)) {
	t.Helper()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		w.startRelay(w.relayConfig())
		test(w)
	})
}

func onEachTransport(t *testing.T, test func(w *world, via string)) {
	t.Helper()
	onTransports(t, transportNames, test)
}

// onBuiltInTransports is for tests that move many megabytes. The third transport is TCP, as WebSocket is.
func onBuiltInTransports(t *testing.T, test func(w *world, via string)) {
	t.Helper()
	onTransports(t, transportNames[:2], test)
}

func onTransports(t *testing.T, names []string, test func(w *world, via string)) {
	t.Helper()
	for _, via := range names {
		start := inWorld
		if via == webTransport {
			start = withDefaultTransports
		}
		t.Run(via, func(t *testing.T) { start(t, func(w *world) { test(w, via) }) })
	}
}

func onEachPair(t *testing.T, test func(w *world, from, to string)) {
	t.Helper()
	for _, from := range transportNames {
		for _, to := range transportNames {
			t.Run(from+" to "+to, func(t *testing.T) { inWorld(t, func(w *world) { test(w, from, to) }) })
		}
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) wantErr(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got error %v, want %v", err, want)
	}
}

// spawn runs a function until it is stopped or the test ends.
func (w *world) spawn(run func(ctx context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	w.Cleanup(stop)
	return stop
}

// startProcess returns a function that kills the process, which then says nothing to anyone.
func (w *world) startProcess(ip string, run func(context.Context) error) (kill func()) {
	stop := w.spawn(func(ctx context.Context) { _ = run(ctx) }) // a killed process fails, as its sockets vanish
	return func() {
		host := w.net.Host(ip)
		host.Crash()
		host.SetLink(simnet.Link{Down: true}, simnet.Link{})
		stop()
		host.Crash()
		host.SetLink(simnet.Link{}, simnet.Link{})
	}
}

func (w *world) brokerConfig(ip string) broker.Config {
	return broker.Config{
		Bind: ip, Port: broker.DefaultPort, Network: w.net.Host(ip), Logger: quiet,
		SigningKeys: []ed25519.PrivateKey{w.signingKey}, RelaySecrets: []string{relaySecret}, AdminToken: adminToken,
		APIKeys: []broker.APIKey{{App: "first", Key: apiKey}, {App: "other", Key: otherAPIKey}},
	}
}

func (w *world) startBroker() {
	config := w.brokerConfig(brokerIP)
	b, err := broker.New(config)
	w.must(err)
	w.killBroker = w.startProcess(brokerIP, b.Run)
	w.brokerPin = b.Pin()
	w.game = w.gameServer(brokerIP, apiKey)
}

func brokerURL(ip string) string { return fmt.Sprintf("https://%s:%d", ip, broker.DefaultPort) }

func (w *world) gameServer(ip, key string) *gameserver.Client {
	game, err := gameserver.NewClient(gameserver.Config{
		BrokerURL: brokerURL(ip), BrokerPin: w.brokerPin, APIKey: key, Network: w.net.Host(gameIP),
	})
	w.must(err)
	w.Cleanup(func() { _ = game.Close() })
	return game
}

func (w *world) relayConfig() relay.Config { return w.relayAt(relayIP, "eu") }

func (w *world) relayAt(ip, region string) relay.Config {
	host := w.net.Host(ip)
	config := relay.Config{
		Bind: ip, PipePort: relay.DefaultPipePort, Region: region, Network: host, Logger: quiet,
		BrokerURL: brokerURL(brokerIP), BrokerPin: w.brokerPin, RelaySecret: relaySecret,
	}
	for _, name := range transportNames {
		config.Transports = append(config.Transports, transportOn(host, name))
	}
	return config
}

func (w *world) startRelay(config relay.Config) {
	r, err := relay.New(config)
	w.must(err)
	w.relay, w.killRelay = r, w.startProcess(config.Bind, r.Run)
	<-r.Registered()
}

func (w *world) ticket(player, pipe string) sdk.Ticket {
	w.Helper()
	return w.ticketFor(gameserver.Member{Player: player, Pipe: pipe})
}

func (w *world) ticketFor(member gameserver.Member) sdk.Ticket {
	w.Helper()
	ticket, err := w.game.Ticket(w.Context(), "match", member)
	w.must(err)
	return ticket
}

// every calls a function at an interval, with a count from 0, until it is stopped or the test ends.
func (w *world) every(interval time.Duration, do func(n int)) (stop func()) {
	return w.spawn(func(ctx context.Context) {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for n := 0; ; n++ {
			select {
			case <-ticker.C:
				do(n)
			case <-ctx.Done():
				return
			}
		}
	})
}
