package processtest

import (
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

const adminToken = "test-admin-token"

var (
	onFreePorts = bare.With("CULVERT_BIND=127.0.0.1",
		"CULVERT_PORT=0", "CULVERT_HTTP_PORT=0", "CULVERT_PIPE_PORT=0", "CULVERT_BROKER_PORT=0")
	withKey   = onFreePorts.With("BLITZ_RELAY_CONNECTION_KEY=my game")
	withRooms = withKey.With("BLITZ_RELAY_HTTP_ADMIN_TOKEN=" + adminToken)
)

// expectAnswer calls a server's room API from a web page, and returns the answer's headers.
func expectAnswer(t *testing.T, server *e2e.Process, token, route, body string, status int) http.Header {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, server.Stdout.Field("Room API")+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Origin": {"https://game.example"},
	}
	response, err := (&http.Client{Timeout: e2e.Patience}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); response.StatusCode != status {
		t.Errorf("%s: got %d %s, want %d", route, response.StatusCode, text, status)
	}
	return response.Header
}

func expectRows(t *testing.T, server *e2e.Process, want ...string) {
	t.Helper()
	for _, label := range []string{"Relay", "Rooms", "Rooms for web", "Room API"} {
		if printed := strings.Contains("\n"+server.Stdout.String(), "\n"+label+":"); printed != slices.Contains(want, label) {
			t.Errorf("printed %s: %t, want only %q", label, printed, want)
		}
	}
}

func TestBlitzRelaysVariablesAloneRunRooms(t *testing.T) {
	t.Parallel()
	relay := startServer(t, withRooms.With("CULVERT_VERSION=1.2.3"))
	expectRows(t, relay, "Rooms", "Room API")
	expectAnswer(t, relay, "", "GET /health", "", http.StatusOK)
	expectAnswer(t, relay, "wrong", "GET /rooms", "", http.StatusUnauthorized)
	expectAnswer(t, relay, adminToken, "POST /rooms", "{}", http.StatusOK)
	expectAnswer(t, relay, adminToken, "POST /rooms/ABCDEFGH/tickets", "{}", http.StatusConflict)
	relay.Stop()
}

func TestRoomFlagsReachTheRelay(t *testing.T) {
	t.Parallel()
	cors := save(t, `{"allowedOrigins": ["https://game.example"]}`)
	shell := withKey.With("BLITZ_RELAY_HTTP_ADMIN_TOKEN_FILE="+save(t, adminToken+"\r\n"),
		"BLITZ_RELAY_CLIENT_DETAILS=overridden", "CULVERT_ROOM_MAX_METADATA_SIZE=3", "CULVERT_PIPE_PORT=udp://10.0.0.1:7772")
	relay := startServer(t, shell,
		"-p", "0", "-l:NONE", "--disable-http", "false", "--cors:"+cors, "--client-details=ipendpoints", "--max-rooms", "1")
	expectAnswer(t, relay, adminToken, "POST /rooms", `{"metadata":{"ab":"cd"}}`, http.StatusBadRequest)
	expectAnswer(t, relay, adminToken, "POST /rooms", "{}", http.StatusOK)
	header := expectAnswer(t, relay, adminToken, "POST /rooms", "{}", http.StatusServiceUnavailable)
	expectText(t, header.Get("Access-Control-Allow-Origin"), "https://game.example")
}

func TestRoomsWithoutHTTPNeedNoTokenOrCORSFile(t *testing.T) {
	t.Parallel()
	expectRows(t, startServer(t, withKey, "--disable-http", "--cors", "none"), "Rooms")
}

func TestRoomsAndPipesAreTurnedOnSeparately(t *testing.T) {
	t.Parallel()
	expectRows(t, startServer(t, withRooms, "serve"), "Relay", "Rooms", "Rooms for web", "Room API")
	expectRows(t, startServer(t, onFreePorts.With("CULVERT_API_KEYS="+apiKey), "serve"), "Relay")
	both := startServer(t, withRooms.With(withSecrets.Env...), "relay", "--broker", brokerURL(startBroker(t)))
	expectRows(t, both, "Relay", "Rooms", "Room API")
}

func TestWebPortFlag(t *testing.T) {
	t.Parallel()
	expectRows(t, startServer(t, withKey, "--disable-http", "--web-port", "same"), "Rooms", "Rooms for web")
	expectRows(t, startServer(t, withRooms, "dev", "--web-port", "off"), "Relay", "Rooms", "Room API")
	withRooms.Start(t, "relay", "--web-port", "on").ExpectFailure("--web-port", `"same"`)
}

func TestDevPrintsItsRoomSecrets(t *testing.T) {
	t.Parallel()
	dev := startServer(t, withKey, "dev")
	expectText(t, dev.Stdout.Field("Connection key"), "my game")
	expectAnswer(t, dev, dev.Stdout.Field("Room API token"), "GET /rooms", "", http.StatusOK)

	dev = startServer(t, onFreePorts.With("BLITZ_RELAY_HTTP_ADMIN_TOKEN="+adminToken), "dev")
	expectAnswer(t, dev, adminToken, "GET /rooms", "", http.StatusOK)
	if dev.Stdout.Field("Connection key") == "" {
		t.Error("dev made no connection key")
	}
}

func TestHelpAndVersionNeedNoSecrets(t *testing.T) {
	t.Parallel()
	version := bare.Run(t, "version").ExpectSuccess()
	for line, want := range map[string]string{
		"--version": version, "serve --version": version, "": "Commands:", "-h": "Commands:", "-p 1 -h": "--http-port",
	} {
		if got := bare.Run(t, strings.Fields(line)...).ExpectSuccess(); !strings.Contains(got, want) {
			t.Errorf("culvert %s printed %q, which lacks %q", line, got, want)
		}
	}
}

func TestRoomMistakesExitWithOne(t *testing.T) {
	t.Parallel()
	_, taken, err := net.SplitHostPort(startServer(t, withRooms).Stdout.Field("Rooms"))
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		shell      e2e.Shell
		line, word string
	}{
		{withRooms.With("BLITZ_RELAY_CONNECTION_KEY= "), "", "BLITZ_RELAY_CONNECTION_KEY"},
		{onFreePorts, "--port 0", "BLITZ_RELAY_CONNECTION_KEY"},
		{withKey, "", "BLITZ_RELAY_HTTP_ADMIN_TOKEN"},
		{withKey, "serve", "BLITZ_RELAY_HTTP_ADMIN_TOKEN"},
		{onFreePorts.With("BLITZ_RELAY_CONNECTION_KEY_FILE=none"), "", "BLITZ_RELAY_CONNECTION_KEY_FILE"},
		{withRooms.With("BLITZ_RELAY_CLIENT_DETAILS=names"), "", "IpEndpoints"},
		{withRooms, "--client-details names", "IpEndpoints"},
		{withRooms, "--colour", "--colour"},
		{withRooms, "--disable-http maybe", "maybe"},
		{withRooms, "--cors none.json", "none.json"},
		{withRooms, "--max-rooms=-1", "negative"},
		{withRooms, "--port 70000", "65535"},
		{withRooms, "--port " + taken, taken},
	} {
		test.shell.Run(t, strings.Fields(test.line)...).ExpectFailure(test.word)
	}
}
