package processtest

import (
	"encoding/json"
	"flag"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/e2e"
)

// These tests mostly wait on the real clock, so several share a core. A -parallel flag is parsed later, and wins.
func TestMain(m *testing.M) {
	if !e2e.Racing() {
		_ = flag.Set("test.parallel", strconv.Itoa(3*runtime.GOMAXPROCS(0))) // the flag exists, and takes any number
	}
	os.Exit(e2e.Main(m))
}

const (
	apiKey    = "test-api-key"
	readyLine = "Ready.\n"
)

var (
	bare        = e2e.Shell{}
	withSecrets = bare.With("CULVERT_API_KEYS=game:"+apiKey, "CULVERT_RELAY_SECRET=a-relay-secret-for-tests")
	transports  = []string{"quic", "websocket"}
)

func startServer(t testing.TB, shell e2e.Shell, args ...string) *e2e.Process {
	t.Helper()
	server := shell.Start(t, args...)
	server.Stdout.Await(readyLine)
	return server
}

// startDev returns a shell that can ask the new broker for tickets.
func startDev(t *testing.T) (*e2e.Process, e2e.Shell) {
	t.Helper()
	dev := startServer(t, bare, "dev", "--broker-port=0", "--pipe-port=0", "--port=0", "--http-port=0")
	return dev, bare.With("CULVERT_BROKER="+brokerURL(dev), "CULVERT_API_KEY="+dev.Stdout.Field("API key"))
}

func startBroker(t *testing.T) *e2e.Process {
	t.Helper()
	key := save(t, bare.Run(t, "keygen").ExpectSuccess())
	return startServer(t, withSecrets, "broker", "--bind=127.0.0.1", "--broker-port=0", "--signing-key", key)
}

func startRelay(t *testing.T, broker *e2e.Process, port string) *e2e.Process {
	t.Helper()
	return startServer(t, withSecrets,
		"relay", "--bind=127.0.0.1", "--pipe-port", port, "--region=eu", "--broker", brokerURL(broker))
}

func brokerURL(server *e2e.Process) string { return server.Stdout.Field("Broker URL") }

// portOf returns the port of the first URL that a server prints under the label.
func portOf(t *testing.T, server *e2e.Process, label string) string {
	t.Helper()
	u, err := url.Parse(strings.Fields(server.Stdout.Field(label))[0])
	if err != nil {
		t.Fatal(err)
	}
	return u.Port()
}

func save(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "saved")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func runToken(t *testing.T, shell e2e.Shell, player string, flags ...string) *e2e.Process {
	t.Helper()
	return shell.Run(t, append([]string{"token", "--match", t.Name(), "--pipe=chat", "--player", player}, flags...)...)
}

func newTicket(t *testing.T, shell e2e.Shell, player string, flags ...string) (ticket api.Ticket) {
	t.Helper()
	if err := json.Unmarshal([]byte(runToken(t, shell, player, flags...).ExpectSuccess()), &ticket); err != nil {
		t.Fatal(err)
	}
	return ticket
}

func startPipe(t *testing.T, shell e2e.Shell, ticket api.Ticket, flags ...string) *e2e.Process {
	t.Helper()
	text, err := json.Marshal(ticket)
	if err != nil {
		t.Fatal(err)
	}
	return shell.Start(t, append([]string{"pipe", "--ticket", save(t, string(text))}, flags...)...)
}

// meet puts alice on QUIC and bob on WebSocket in one pipe, and waits until each has seen the other.
func meet(t *testing.T, shell e2e.Shell, flags ...string) (alice, bob *e2e.Process) {
	t.Helper()
	alice = startPipe(t, shell, newTicket(t, shell, "alice"), append(flags, "--transport=quic")...)
	bob = startPipe(t, shell, newTicket(t, shell, "bob"), append(flags, "--transport=websocket")...)
	alice.Stderr.Await("bob joined\n")
	bob.Stderr.Await("alice joined\n")
	return alice, bob
}

// converse holds a whole conversation, and checks every byte that the two players print.
func converse(t *testing.T, shell e2e.Shell, flags ...string) {
	t.Helper()
	alice, bob := meet(t, shell, flags...)
	alice.Type("hello\n")
	bob.Stdout.Await("\n")
	bob.Type("hi, Zoë\n")
	alice.Stdout.Await("\n")
	alice.EndInput()
	bob.Stderr.Await("alice left\n")
	bob.EndInput()
	expectText(t, alice.ExpectSuccess(), "bob\thi, Zoë\n")
	expectText(t, bob.ExpectSuccess(), "alice\thello\n")
	expectText(t, alice.Stderr.String(), "joined chat as alice over quic\nbob joined\n")
	expectText(t, bob.Stderr.String(), "joined chat as bob over websocket\nalice joined\nalice left\n")
}

func expectText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %.200q (%d bytes), want %.200q (%d bytes)", got, len(got), want, len(want))
	}
}

// hangUp writes each text to its path, sends SIGHUP, and waits for one more log line with the outcome.
func hangUp(t *testing.T, server *e2e.Process, outcome string, files map[string]string) {
	t.Helper()
	for path, text := range files {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	before := strings.Count(server.Stdout.String(), outcome)
	server.Signal(syscall.SIGHUP)
	until(t, outcome, func() bool { return strings.Count(server.Stdout.String(), outcome) > before })
}

// until is for what no new text announces.
func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(e2e.Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}
