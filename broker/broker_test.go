package broker

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe/transport"
)

const relaySecret = "the secret of the test relays"

var signingKey = token.GenerateKey()

const oneTicket = `{"match":"m","members":[{"player":"alice","pipe":"voice"}]}`

func testConfig(t testing.TB) Config {
	network := simnet.New(1)
	t.Cleanup(network.Close)
	return Config{
		Port: DefaultPort, SoleRelay: true, Network: network.Host("10.0.0.1"), Logger: slog.New(slog.DiscardHandler),
		SigningKeys: []ed25519.PrivateKey{signingKey}, RelaySecrets: []string{"another", relaySecret},
		APIKeys: []APIKey{{"chess", "chess-key"}, {"golf", "golf-key"}},
	}
}

// harness plays game server, relay and player against one broker's handler.
type harness struct {
	*testing.T
	broker *Broker
	client *brokerclient.Client
}

func newHarness(t *testing.T, config Config) harness {
	b, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return harness{t, b, brokerclient.Local(b)}
}

func report(id, run, region string, matches ...heartbeat.Match) heartbeat.Report {
	return heartbeat.Report{Version: 1, State: heartbeat.Ready, Matches: matches, Description: heartbeat.Description{
		Relay: api.Relay{
			ID: id, Run: run, Region: region, Endpoints: []transport.Endpoint{{Transport: "quic", URL: "quic://" + id}},
		},
	}}
}

func (h harness) tryBeat(r heartbeat.Report) (reply heartbeat.Reply, err error) {
	err = h.client.Do(h.Context(), "POST", heartbeat.Path, heartbeat.Credential(relaySecret), r, &reply)
	return reply, err
}

func (h harness) beat(r heartbeat.Report) heartbeat.Reply {
	h.Helper()
	reply, err := h.tryBeat(r)
	if err != nil {
		h.Fatal(err)
	}
	return reply
}

func (h harness) tryTicket(app, match, region string) (api.Ticket, error) {
	var reply api.TokenReply
	request := api.TokenRequest{Match: match, Region: region, Members: []api.Member{{Player: "alice", Pipe: "voice"}}}
	if err := h.client.Do(h.Context(), "POST", "/v1/tokens", app+"-key", request, &reply); err != nil {
		return api.Ticket{}, err
	}
	return reply.Tickets[0], nil
}

// seat is a ticket that its relay has accepted.
type seat struct {
	grant.Pass
	relay api.Relay
}

func (s seat) held(members int) heartbeat.Match { return heartbeat.NewMatch(s.Match, members) }

func (h harness) spend(ticket api.Ticket, err error) seat {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
	verifier := token.NewVerifier(ticket.Relay.Run, relaySecret)
	verifier.Update(h.broker.keys.Load().signer.Keys(), 0)
	pass, err := verifier.Verify(time.Now(), ticket.Token)
	if err != nil {
		h.Fatal(err)
	}
	return seat{pass, ticket.Relay}
}

func (h harness) join(match, region string) seat { return h.spend(h.tryTicket("chess", match, region)) }
func (h harness) rejoin(s seat) seat             { return h.spend(h.client.Renew(h.Context(), s.Renewal, "")) }

func TestEveryAnswerIsJSON(t *testing.T) {
	h := newHarness(t, testConfig(t))
	for _, test := range []struct {
		method, path, key, body string
		status                  int
		says                    string
	}{
		{"GET", "/health", "", "", 200, `"ok"`},
		{"GET", "/.well-known/jwks.json", "", "", 200, `"crv":"Ed25519"`},
		{"GET", "/", "", "", 404, "not_found"},
		{"POST", "/v1/tokens/", "chess-key", "", 404, "not_found"},
		{"POST", "//v1/../v1/tokens", "chess-key", "", 404, "not_found"},
		{"GET", "/v1/matches/%2F", "chess-key", "", 404, `no match \"/\"`},
		{"GET", "/v1/matches/%252F%20", "chess-key", "", 404, `no match \"%2F \"`},
		{"GET", "/v1/matches/%00", "chess-key", "", 400, "the match in the path"},
		{"GET", "/v1/tokens", "chess-key", "", 405, "use POST"},
		{"POST", "/v1/tokens", "", oneTicket, 401, "API key"},
		{"POST", "/v1/tokens", heartbeat.Credential(relaySecret), oneTicket, 401, "API key"},
		{"POST", "/v1/tokens/renew", "chess-key", "", 401, "renewal secret"},
		{"POST", heartbeat.Path, "chess-key", "{}", 401, "relay secret"},
		{"POST", heartbeat.Path, heartbeat.Credential(relaySecret), "{}", 400, "relay."},
		{"POST", "/v1/tokens", "chess-key", oneTicket + strings.Repeat(" ", 1<<20), 413, "1048576 bytes (--max-http-body-bytes)"},
		{"POST", "/v1/tokens", "chess-key", `{"region":"eu",` + oneTicket[1:], 503, "no_relay"},
	} {
		request, reply := httptest.NewRequest(test.method, test.path, strings.NewReader(test.body)), httptest.NewRecorder()
		request.Header.Set("Authorization", "bearer "+test.key)
		h.broker.ServeHTTP(reply, request)
		if body := reply.Body; reply.Code != test.status || !json.Valid(body.Bytes()) ||
			!strings.Contains(body.String(), test.says) {
			t.Errorf("%s %s: got %d %s; want %d saying %q", test.method, test.path, reply.Code, body, test.status, test.says)
		}
	}
}

func TestTicketsNameTheBroker(t *testing.T) { synctest.Test(t, ticketsNameTheBroker) }

func ticketsNameTheBroker(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"http://localhost":           func(c *Config) { c.Plaintext = true },
		"https://[2001:db8::1]:7700": func(c *Config) { c.PublicHost = "2001:db8::1" },
		"https://example.com/broker": func(c *Config) { c.PublicURL = "https://example.com/broker/" },
	} {
		config := testConfig(t)
		change(&config)
		h := newHarness(t, config)
		h.beat(report("localhost", "a1", "eu"))
		ticket, err := h.tryTicket("chess", "m", "")
		if err != nil || ticket.Broker != want || (ticket.BrokerPin == "") != config.Plaintext {
			t.Errorf("got %q with pin %q, %v; want %q", ticket.Broker, ticket.BrokerPin, err, want)
		}
	}
}

func TestABrokerWeighsAllItsAddresses(t *testing.T) {
	for _, test := range []struct{ own, relay, want string }{
		{"10.0.0.1 2001:db8::1", "2001:db8::1", "2001:db8::1"},
		{"10.0.0.1 2001:db8::1", "2001:db8::2", "2001:db8::1"},
		{"10.0.0.1 2001:db8::1", "203.0.113.2", ""},
		{"203.0.113.1 203.0.113.2", "203.0.113.2", "203.0.113.2"},
		{"172.17.0.1 192.168.0.2", "192.168.0.2", "192.168.0.2"},
		{"100.64.0.1 203.0.113.1", "relay.example.com", "203.0.113.1"},
		{"2001:db8::1", "relay.example.com", "2001:db8::1"},
	} {
		if got := hostForPlayers(strings.Fields(test.own), []string{test.relay}); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestTicketsNeverNameABrokerThatPlayersCannotReach(t *testing.T) {
	const refused = "--public-url"
	for _, test := range []struct{ bind, called, relay, want string }{
		{"10.0.0.1", "10.0.0.1:7700", "203.0.113.2", refused},
		{"10.0.0.1", "broker:7700", "relay.example.com", refused},
		{"10.0.0.1", "broker.games.svc.cluster.local", "[2001:db8::2]", refused},
		{"10.0.0.1", "[fd00::1]:7700", "203.0.113.2", refused},
		{"10.0.0.1", "100.64.0.1:7700", "203.0.113.2", refused},
		{"172.17.0.2", "localhost:7700", "192.168.0.2", refused},
		{"203.0.113.1", "10.0.0.1:7700", "203.0.113.2", `"https://203.0.113.1:7700"`},
		{"192.168.0.2", "127.0.0.1:7700", "192.168.0.2", `"https://192.168.0.2:7700"`},
		{"10.0.0.1", "10.0.0.1:7700", "10.0.0.2", `"https://10.0.0.1:7700"`},
		{"10.0.0.1", "broker.example.com", "203.0.113.2", `"https://broker.example.com"`},
	} {
		network, config := simnet.New(1), testConfig(t)
		t.Cleanup(network.Close)
		config.Bind, config.Network = test.bind, network.Host(test.bind)
		h := newHarness(t, config)
		h.beat(report(test.relay, "a1", "eu"))
		request := httptest.NewRequest("POST", "https://"+test.called+"/v1/tokens", strings.NewReader(oneTicket))
		request.Header.Set("Authorization", "Bearer chess-key")
		answer := httptest.NewRecorder()
		h.broker.ServeHTTP(answer, request)
		if !strings.Contains(answer.Body.String(), test.want) || (answer.Code == 409) != (test.want == refused) {
			t.Errorf("%+v: got %d %s", test, answer.Code, answer.Body)
		}
	}
}

func TestTicketsKeepTheSchemeOfATLSProxy(t *testing.T) {
	config := testConfig(t)
	config.Plaintext = true
	request := httptest.NewRequest("POST", "http://broker.example/v1/tokens", nil)
	request.Header.Set("X-Forwarded-Proto", "https")
	if got := newHarness(t, config).broker.urlAsCalled(request); got != "https://broker.example" {
		t.Errorf("got %q", got)
	}
}

func TestAnAppAtItsShareStartsMatchesElsewhereButMayMoveThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, testConfig(t))
		crowded := report("a", "a1", "eu")
		crowded.AtShare = []string{"chess"}
		h.beat(crowded)
		if _, err := h.tryTicket("chess", "m", ""); !errors.Is(err, api.ErrNoRelay) || !strings.Contains(err.Error(), "--max-app-share") {
			t.Fatalf("the app at its share got %v", err)
		}
		h.spend(h.tryTicket("golf", "m", ""))

		h.beat(report("b", "b1", "eu"))
		first := h.join("m", "")
		time.Sleep(2 * silenceLimit)
		crowded.Sequence++
		h.beat(crowded)
		if moved := h.rejoin(first); first.relay.ID != "b" || moved.relay.ID != "a" || first.Renewed || !moved.Renewed {
			t.Errorf("the match went from %+v to %+v", first, moved)
		}
	})
}

func TestBadConfigurationIsNamed(t *testing.T) {
	for says, change := range map[string]func(*Config){
		"keygen":               func(c *Config) { c.SigningKeys = nil },
		"CULVERT_API_KEYS":     func(c *Config) { c.APIKeys, c.SoleRelay = nil, false },
		"CULVERT_RELAY_SECRET": func(c *Config) { c.RelaySecrets = []string{""} },
		"both files":           func(c *Config) { c.TLSKey = "key.pem" },
		"public URL":           func(c *Config) { c.PublicURL = "example.com" },
		"public host":          func(c *Config) { c.PublicHost = "example.com:80" },
	} {
		config := testConfig(t)
		change(&config)
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestParseAPIKeys(t *testing.T) {
	keys, err := ParseAPIKeys(" bare , chess:a:b,chess:c,")
	if err != nil || !slices.Equal(keys, []APIKey{{"default", "bare"}, {"chess", "a:b"}, {"chess", "c"}}) {
		t.Errorf("got %v, %v", keys, err)
	}
	for _, text := range []string{"app:", ":hush", "a:hush,b:hush", "hush hush"} {
		if _, err := ParseAPIKeys(text); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: got %v, want a refusal without the key", text, err)
		}
	}
}

func TestMatchesGoWhereThereIsProcessorToSpare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, testConfig(t))
		beat := func(id string, connections int, processor float64) {
			r := report(id, id, "eu")
			r.Connections, r.Capacity, r.Usage.Processor = connections, 1000, processor
			h.beat(r)
		}
		beat("loud", 10, 0.6)
		beat("quiet", 500, 0.1)
		for n := range 20 {
			if relay := h.join(fmt.Sprint(n), "").relay.ID; relay != "quiet" {
				t.Fatalf("a match went to %s", relay)
			}
		}
		beat("loud", 10, 0.9)
		beat("quiet", 1000, 0.1)
		if _, err := h.tryTicket("chess", "one more", ""); !errors.Is(err, api.ErrNoRelay) {
			t.Errorf("with one relay out of processor and one of connections: %v", err)
		}
		h.join("0", "") // a running match still takes players
	})
}
