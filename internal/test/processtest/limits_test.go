package processtest

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

func serveWithLimits(t *testing.T, flags ...string) (*e2e.Process, e2e.Shell) {
	t.Helper()
	servers := onFreePorts.With("CULVERT_API_KEYS=game:"+apiKey, "CULVERT_DATA_DIR="+t.TempDir())
	serve := startServer(t, servers, append([]string{"serve", withMetrics}, flags...)...)
	return serve, asGameServer(serve, apiKey)
}

func expectRefusals(t *testing.T, server *e2e.Process, by string, counts map[string]float64) {
	t.Helper()
	want := map[string]float64{}
	for limit, count := range counts {
		want[fmt.Sprintf("%s_limit_refusals_total{limit=%q}", by, limit)] = count
	}
	scrapeMetrics(t, server).expect(t, want)
}

func TestPipeLimitsRefuseByNameAndAreCounted(t *testing.T) {
	t.Parallel()
	serve, shell := serveWithLimits(t, "--max-members-per-pipe=2", "--max-pipes-per-connection=1", "--max-streams-per-connection=1")
	join := func(client *sdk.Client, player string, flags ...string) (*sdk.Pipe, error) {
		t.Cleanup(func() { _ = client.Close() })
		return client.Join(t.Context(), newTicket(t, shell, player, flags...))
	}
	expectLimit := func(err error, flag string) {
		t.Helper()
		if !errors.Is(err, pipe.ErrLimitReached) || !strings.Contains(err.Error(), flag) {
			t.Errorf("got %v, want a refusal by %s", err, flag)
		}
	}
	first := sdk.NewClient(sdk.Config{})
	alice, aliceErr := join(first, "alice")
	bob, bobErr := join(sdk.NewClient(sdk.Config{}), "bob")
	if err := errors.Join(aliceErr, bobErr); err != nil {
		t.Fatal(err)
	}
	_, err := join(sdk.NewClient(sdk.Config{}), "carol")
	expectLimit(err, "--max-members-per-pipe")
	_, err = join(first, "alice", "--pipe=other")
	expectLimit(err, "--max-pipes-per-connection")

	opened := make(chan error, 2)
	for range 2 {
		go func() {
			_, err := bob.OpenStream(t.Context(), "alice", "unanswered")
			opened <- err
		}()
	}
	expectLimit(<-opened, "--max-streams-per-connection")
	_ = alice.Close()
	<-opened

	expectRefusals(t, serve, "relay", map[string]float64{
		"max_members_per_pipe": 1, "max_pipes_per_connection": 1, "max_streams_per_connection": 1, "max_pipe_connections": 0,
	})
}

func TestLimitPastItsMostIsRefused(t *testing.T) {
	t.Parallel()
	onFreePorts.With("CULVERT_API_KEYS="+apiKey).Run(t, "serve", "--data-dir", t.TempDir(), "--max-pipes-per-connection=257").
		ExpectFailure("--max-pipes-per-connection", "256")
}

func TestRequestLimitsRefuseByNameAndAreCounted(t *testing.T) {
	t.Parallel()
	serve, _ := serveWithLimits(t, "--max-http-body-bytes=2000", "--max-http-header-bytes=2000")
	tokens := brokerURL(serve) + "/v1/tokens"
	if answer := callHTTP(t, http.MethodPost, tokens, strings.Repeat(" ", 2001)); !strings.Contains(answer, "--max-http-body-bytes") {
		t.Errorf("a long body got %q", answer)
	}
	expectRefusals(t, serve, "broker", map[string]float64{"max_http_body_bytes": 1})
	if answer := callHTTP(t, http.MethodPost, tokens+"?"+strings.Repeat("x", 12_000), ""); !strings.Contains(answer, "431") {
		t.Errorf("long headers got %q", answer)
	}
}

func TestRoomsPastTheirLimitAreCounted(t *testing.T) {
	t.Parallel()
	relay := startServer(t, withRooms, withMetrics, "--max-rooms=1")
	expectAnswer(t, relay, adminToken, "POST /rooms", "{}", http.StatusOK)
	expectAnswer(t, relay, adminToken, "POST /rooms", "{}", http.StatusServiceUnavailable)
	expectRefusals(t, relay, "relay", map[string]float64{"max_rooms": 1})
}

func TestBrokerLimitFlagsReachTheBroker(t *testing.T) {
	t.Parallel()
	servers := onFreePorts.With("CULVERT_API_KEYS=flood:flood-key,game:"+apiKey, "CULVERT_DATA_DIR="+t.TempDir())
	shell := bare.With("CULVERT_BROKER=" + brokerURL(startServer(t, servers, "serve", "--max-app-matches-per-second=1")))
	shell.With("CULVERT_API_KEY=flood-key").Run(t, strings.Fields("bench tickets --rate=400 --connections=400 --warm-up=0s --duration=1s")...).
		Stdout.Await("--max-app-matches-per-second")
	newTicket(t, shell.With("CULVERT_API_KEY="+apiKey), "alice")
}

func TestARelayCollectsGarbageSoonerUnlessGOGCIsSet(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{"": "60", "200": "200"} {
		relay := startServer(t, withRooms.With("GOGC="+given), "relay", "--bind=127.0.0.1", "--port=0", "--http-port=0", "--metrics-addr=127.0.0.1:0")
		if !strings.Contains(relay.Metrics(), "\ngo_gc_gogc_percent "+want+"\n") {
			t.Errorf("with GOGC=%s, the collector is not at %s", given, want)
		}
	}
}
