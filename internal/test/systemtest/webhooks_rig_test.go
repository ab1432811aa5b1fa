package systemtest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/sdk/gameserver"
)

const backendIP = "192.0.2.30"

// backend is a game's endpoint for webhooks. The other app's is on its path /other.
type backend struct {
	w      *world
	config broker.Config
	broker *broker.Broker
	// status, unless it is 0, refuses every webhook of the first app. While hangs is set they get no answer.
	status atomic.Int64
	hangs  atomic.Bool
	key    atomic.Value

	mu     sync.Mutex
	seen   map[string]bool
	events []api.Event
}

// withBackend runs a test with a broker that keeps its state on disk and posts webhooks, and a relay.
func withBackend(t *testing.T, test func(w *world, b *backend)) {
	t.Helper()
	emptyWorld(t, func(w *world) {
		b := &backend{w: w, config: w.brokerConfig(brokerIP), seen: map[string]bool{}}
		b.key.Store(apiKey)
		b.config.DataDir = w.TempDir()
		b.config.Webhooks = map[string]string{"first": "http://" + backendIP + "/first", "other": "http://" + backendIP + "/other"}
		listener, err := w.net.Host(backendIP).Listen(backendIP + ":80")
		w.must(err)
		server := &http.Server{Handler: b}
		w.spawn(func(ctx context.Context) {
			defer context.AfterFunc(ctx, func() { _ = server.Close() })()
			_ = server.Serve(listener) // it ends by being closed
		})
		b.startBroker()
		w.startRelay(w.relayConfig())
		test(w, b)
	})
}

func (b *backend) startBroker() {
	var err error
	b.broker, err = broker.New(b.config)
	b.w.must(err)
	b.w.killBroker, b.w.brokerPin = b.w.startProcess(brokerIP, b.broker.Run), b.broker.Pin()
	b.w.game = b.w.gameServer(brokerIP, apiKey)
}

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	key := b.key.Load().(string)
	switch status := int(b.status.Load()); {
	case err != nil:
		return
	case r.URL.Path == "/other":
		key = otherAPIKey
	case r.URL.Path != "/first":
		b.w.Errorf("a redirect to %s was followed", r.URL.Path)
	case b.hangs.Load():
		<-r.Context().Done()
		return
	case status != 0:
		http.Redirect(w, r, "/elsewhere", status)
		return
	}
	event, err := gameserver.VerifyWebhook(key, r.Header, body)
	if err != nil {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.seen[event.ID] {
		b.seen[event.ID], b.events = true, append(b.events, event)
	}
}

// take waits, and returns the events that are new since the last call.
func (b *backend) take(after time.Duration) (events []api.Event) {
	time.Sleep(after)
	b.mu.Lock()
	defer b.mu.Unlock()
	events, b.events = b.events, nil
	return events
}

// expect compares the new events with lines of type, player, reason, message and bytes, where an event has those.
func (b *backend) expect(after time.Duration, want ...string) []api.Event {
	b.w.Helper()
	events := b.take(after)
	var got []string
	for _, event := range events {
		line := fmt.Sprint(event.Type, " ", event.Data.Player, " ", event.Data.Reason, " ", event.Data.Message)
		if totals := event.Data.Totals; totals != nil {
			line += fmt.Sprint(" ", totals.BytesSent, "/", totals.BytesReceived)
		}
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	if !slices.Equal(got, want) {
		b.w.Fatalf("got events %q, want %q", got, want)
	}
	return events
}

func (w *world) wantUsage(ended bool, want string) api.Usage {
	w.Helper()
	usage, err := w.game.Usage(w.Context(), "match")
	w.must(err)
	var got []string
	for _, p := range usage.Players {
		got = append(got, fmt.Sprint(p.Player, " ", p.BytesSent, "/", p.BytesReceived))
	}
	if strings.Join(got, ", ") != want || usage.Ended != ended {
		w.Fatalf("got usage %q, ended %v; want %q, %v", got, usage.Ended, want, ended)
	}
	return usage
}
