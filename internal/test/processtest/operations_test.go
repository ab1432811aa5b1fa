package processtest

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/redistest"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

const withMetrics = "--metrics-addr=127.0.0.1:0"

func startMonitoredServe(t *testing.T) (*e2e.Process, e2e.Shell) {
	t.Helper()
	shell := withSecrets.With("BLITZ_RELAY_CONNECTION_KEY=my-game", "CULVERT_BIND=127.0.0.1")
	serve := startServer(t, shell, "serve", "--broker-port=0", "--pipe-port=0", "--port=0", "--disable-http", withMetrics,
		"--log-level=debug")
	return serve, asGameServer(serve, apiKey)
}

func asGameServer(broker *e2e.Process, key string) e2e.Shell {
	return bare.With("CULVERT_BROKER="+brokerURL(broker), "CULVERT_API_KEY="+key)
}

func askHealth(t *testing.T, server *e2e.Process) *e2e.Process {
	t.Helper()
	return bare.Run(t, "health", "--url", strings.TrimSuffix(server.Stdout.Field("Metrics"), "metrics")+"health")
}

func callHTTP(t testing.TB, method, url, body string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+apiKey)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// scraped is the text of one scrape.
type scraped string

func scrapeMetrics(t testing.TB, server *e2e.Process) scraped {
	t.Helper()
	return scraped(callHTTP(t, http.MethodGet, server.Stdout.Field("Metrics"), ""))
}

func (s scraped) value(t *testing.T, series string) float64 {
	t.Helper()
	_, rest, _ := strings.Cut(string(s), "\nculvert_"+series+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatalf("no series %s in:\n%s", series, s)
	}
	return value
}

func (s scraped) expect(t *testing.T, want map[string]float64) {
	t.Helper()
	for series, value := range want {
		if got := s.value(t, series); got != value {
			t.Errorf("%s is %v, want %v", series, got, value)
		}
	}
}

func TestMetricsFollowAConversation(t *testing.T) {
	t.Parallel()
	serve, shell := startMonitoredServe(t)
	askHealth(t, serve).ExpectSuccess()
	alice, bob := meet(t, shell)
	alice.Type(strings.Repeat("x", 900) + "\n")
	bob.Stdout.Await("\n")
	callHTTP(t, http.MethodGet, brokerURL(serve)+"/alice", "")
	callHTTP(t, http.MethodDelete, brokerURL(serve)+"/v1/matches/"+t.Name()+"/players/alice?pipe=other", "")

	during := scrapeMetrics(t, serve)
	during.expect(t, map[string]float64{
		`relay_connections{transport="quic"}`:      1,
		`relay_connections{transport="websocket"}`: 1,
		`relay_matches`:              1,
		`relay_rooms`:                0,
		`relay_heartbeat_up`:         1,
		`relay_state{state="ready"}`: 1,
		`relay_queue_delay_seconds_count{delivery="reliable"}`:   1,
		`relay_queue_delay_seconds_count{delivery="unreliable"}`: 0,
		`relay_room_message_drops_total{reason="backlog"}`:       0,
		`broker_requests_total{code="200",route="/v1/tokens"}`:   2,
		`broker_requests_total{code="404",route="unknown"}`:      1,
		`broker_tickets_total{app="game",kind="new"}`:            2,
		`broker_store_up`: 1,
	})
	if text := string(during); strings.Contains(text, "alice") || strings.Contains(text, t.Name()) {
		t.Errorf("a label names a player or a match:\n%s", text)
	}

	callHTTP(t, http.MethodDelete, brokerURL(serve)+"/v1/matches/"+t.Name(), "")
	for _, player := range []*e2e.Process{alice, bob} {
		player.ExpectFailure("match_ended")
	}
	serve.Stdout.Await("player=alice transport=quic")
	serve.Stdout.Await("player=bob transport=websocket")
	serve.Stdout.Await(" reconnects=0 ")
	after := scrapeMetrics(t, serve)
	after.expect(t, map[string]float64{
		`relay_connections{transport="quic"}`:                  0,
		`relay_pipe_ends_total{reason="match_ended"}`:          2,
		`relay_queue_delay_seconds_count{delivery="reliable"}`: 1,
	})
	for _, direction := range []string{"in", "out"} {
		series := `relay_bytes_total{app="game",direction="` + direction + `"}`
		if first, second := during.value(t, series), after.value(t, series); first < 900 || second < first {
			t.Errorf("%s went from %v to %v, after a line of 900 bytes", series, first, second)
		}
	}
}

func TestAClientsCloseReasonIsNotALabel(t *testing.T) {
	t.Parallel()
	serve, _ := startMonitoredServe(t)
	conn, err := transport.WebSocket{}.Dial(t.Context(), strings.Fields(serve.Stdout.Field("Relay"))[1], nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	if _, err := conn.Write(frame.Close{Cause: pipe.Reason("made_up").Errorf("goodbye")}.Append(nil)); err != nil {
		t.Fatal(err)
	}
	serve.Stdout.Await("made_up")
	metrics := scrapeMetrics(t, serve)
	metrics.expect(t, map[string]float64{`relay_closes_total{reason="left"}`: 1})
	if strings.Contains(string(metrics), "made_up") {
		t.Error("the client's reason became a label")
	}
}

func TestPipeSurvivesAMute(t *testing.T) {
	t.Parallel()
	serve, shell := startMonitoredServe(t)
	alice, bob := meet(t, shell)
	allow := func(send string) {
		callHTTP(t, http.MethodPatch, brokerURL(serve)+"/v1/matches/"+t.Name()+"/players/alice", `{"send":`+send+`}`)
		alice.Stderr.Await("permissions of alice: send=" + send)
		bob.Stderr.Await("permissions of alice: send=" + send)
	}
	allow("false")
	alice.Type("unheard\n")
	alice.Stderr.Await("muted: line 1 was not sent")
	allow("true")
	alice.Type("heard\n")
	bob.Stdout.Await("\n")
	expectText(t, bob.Stdout.String(), "alice\theard\n")
}

func TestFirstSignalDrainsARelayAndSecondStopsIt(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	relay := startServer(t, withSecrets, "relay", "--bind=127.0.0.1", "--pipe-port=0", "--broker", brokerURL(broker),
		"--drain-timeout=1h", withMetrics)
	shell := asGameServer(broker, apiKey)
	alice, bob := meet(t, shell)
	askHealth(t, relay).ExpectSuccess()

	relay.Signal(syscall.SIGTERM)
	relay.Stdout.Await("state=draining")
	askHealth(t, relay).ExpectFailure("503", "draining")
	scrapeMetrics(t, relay).expect(t, map[string]float64{`relay_state{state="draining"}`: 1})
	shell.Run(t, "token", "--match=new", "--pipe=chat", "--player=carol").ExpectFailure("no_relay")
	alice.Type("still here\n")
	bob.Stdout.Await("still here\n")

	relay.Stop()
	alice.Stderr.Await("reconnecting (shutdown")
}

func TestBrokerIsUnhealthyWithoutItsStore(t *testing.T) {
	t.Parallel()
	const password = "the-redis-password"
	key := save(t, bare.Run(t, "keygen").ExpectSuccess())
	shell := withSecrets.With("CULVERT_BIND=127.0.0.1", "CULVERT_BROKER_PORT=0", "CULVERT_SIGNING_KEY="+key)
	redis := redistest.Start(t, redistest.Options{})
	broker := startServer(t, shell, "broker", withMetrics, "--redis", redis.URL())
	askHealth(t, broker).ExpectSuccess()
	redis.Stop()
	askHealth(t, broker).ExpectFailure("503", "store")
	scrapeMetrics(t, broker).expect(t, map[string]float64{"broker_store_up": 0})

	url := strings.Replace(redis.URL(), "://", "://:"+password+"@", 1)
	refused := shell.Run(t, "broker", "--redis", url)
	refused.ExpectFailure("CULVERT_REDIS_PASSWORD")
	allowed := startServer(t, shell.With("CULVERT_REDIS="+url), "broker", withMetrics, "--log-level=trace")
	askHealth(t, allowed).ExpectFailure("store")
	allowed.Stop()
	expectNoSecrets(t, []*e2e.Process{refused, allowed}, password)
}

func expectNoSecrets(t *testing.T, processes []*e2e.Process, secrets ...string) {
	t.Helper()
	for _, p := range processes {
		for _, secret := range secrets {
			if output := p.Stdout.String() + p.Stderr.String(); strings.Contains(output, secret) {
				t.Errorf("the secret %q is in:\n%s", secret, output)
			}
		}
	}
}
