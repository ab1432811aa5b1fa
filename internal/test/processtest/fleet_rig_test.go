package processtest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/sdk/gameserver"
)

const (
	fleetAdminToken   = "the-admin-token-of-the-test-fleet"
	fleetDrainTimeout = time.Second
)

// fleet is two brokers on one Redis and three relays of one region, all as processes.
type fleet struct {
	t       *testing.T
	brokers []*e2e.Process
	front   *balancer // for game servers and players
	relays  map[string]fleetRelay
	game    *gameserver.Client
}

// fleetRelay has a way to the brokers of its own, which a test can cut.
type fleetRelay struct {
	*e2e.Process
	uplink *balancer
}

func startFleet(t *testing.T, redisURL string, brokerEnv ...string) *fleet {
	t.Helper()
	f := &fleet{t: t, relays: map[string]fleetRelay{}}
	shell := withSecrets.With("CULVERT_BIND=127.0.0.1", "CULVERT_ADMIN_TOKEN="+fleetAdminToken)
	key := save(t, bare.Run(t, "keygen").ExpectSuccess())
	for range 2 {
		broker := startServer(t, shell.With("CULVERT_REDIS="+redisURL).With(brokerEnv...), "broker", "--broker-port=0", "--signing-key", key)
		f.brokers = append(f.brokers, broker)
	}
	f.front = startBalancer(t, f.brokers)
	for _, id := range []string{"eu-1", "eu-2", "eu-3"} {
		uplink := startBalancer(t, f.brokers)
		f.relays[id] = fleetRelay{uplink: uplink, Process: startServer(t, shell, "relay", "--pipe-port=0", "--region=eu",
			"--relay-id", id, "--drain-timeout", fleetDrainTimeout.String(), "--broker", uplink.URL)}
	}
	var err error
	if f.game, err = gameserver.NewClient(gameserver.Config{BrokerURL: f.front.URL, APIKey: apiKey}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.game.Close() })
	return f
}

// ticket keeps asking, as a game server does after a 503.
func (f *fleet) ticket(match, player string) (ticket api.Ticket) {
	f.t.Helper()
	eventually(f.t, func() (err error) {
		ticket, err = f.game.Ticket(f.t.Context(), match, api.Member{Player: player, Pipe: "voice"})
		return err
	})
	return ticket
}

func (f *fleet) admin(route string) httpAnswer {
	f.t.Helper()
	return httpCall(f.t, f.front.URL, fleetAdminToken, route, "")
}

func (f *fleet) awaitState(id, state string) {
	f.t.Helper()
	eventually(f.t, func() error {
		var list api.RelayList
		f.admin("GET /v1/relays").expect(http.StatusOK).decode(&list)
		if !slices.ContainsFunc(list.Relays, func(r api.RelayStatus) bool { return r.ID == id && r.State == state }) {
			return fmt.Errorf("%s is not %s in %+v", id, state, list.Relays)
		}
		return nil
	})
}

// relayHolding waits until the relay that the brokers name for a match has all of its members.
func (f *fleet) relayHolding(match string, members int) (id string) {
	f.t.Helper()
	eventually(f.t, func() error {
		described, err := f.game.Match(f.t.Context(), match)
		if id = described.Relay.ID; err == nil && len(described.Members) != members {
			return fmt.Errorf("%s has %d members of %d", id, len(described.Members), members)
		}
		return err
	})
	return id
}

// balancer deals requests to the brokers in turn. It checks no health, so it keeps sending some to a dead one.
type balancer struct {
	*httptest.Server
	cut atomic.Bool
}

func startBalancer(t *testing.T, brokers []*e2e.Process) *balancer {
	t.Helper()
	var targets []http.Handler
	for _, broker := range brokers {
		targets = append(targets, proxyTo(t, brokerURL(broker)))
	}
	b, turn := new(balancer), new(atomic.Int64)
	b.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if b.cut.Load() {
			panic(http.ErrAbortHandler)
		}
		targets[int(turn.Add(1))%len(targets)].ServeHTTP(w, r)
	}))
	t.Cleanup(b.Close)
	return b
}

// proxyTo keeps the Host header, so that tickets send players back through the proxy.
func proxyTo(t *testing.T, rawURL string) http.Handler {
	t.Helper()
	target, err := url.Parse(rawURL)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return e2e.Buffered(proxy)
}

type httpAnswer struct {
	t      *testing.T
	route  string
	status int
	header http.Header
	body   []byte
}

// httpCall takes a route of the form "METHOD /path".
func httpCall(t *testing.T, baseURL, token, route, body string) httpAnswer {
	t.Helper()
	return httpCallWith(t, http.Header{}, baseURL, token, route, body)
}

func httpCallWith(t *testing.T, header http.Header, baseURL, token, route, body string) httpAnswer {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, baseURL+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = header
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := (&http.Client{Timeout: e2e.Patience}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return httpAnswer{t, route, response.StatusCode, response.Header, text}
}

func (a httpAnswer) expect(status int) httpAnswer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%s: got %d %s, want %d", a.route, a.status, a.body, status)
	}
	return a
}

func (a httpAnswer) decode(into any) {
	a.t.Helper()
	if err := json.Unmarshal(a.body, into); err != nil {
		a.t.Fatalf("%s: %v", a.route, err)
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(e2e.Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func elapsed(since time.Time) time.Duration { return time.Since(since).Round(time.Millisecond) }
