package csharptest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/golang-jwt/jwt/v5"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/e2e"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t testing.TB, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func ticket(t testing.TB, shell e2e.Shell, match, player string, flags ...string) string {
	t.Helper()
	return shell.Run(t, append([]string{"token", "--match", match, "--pipe=game", "--player", player}, flags...)...).ExpectSuccess()
}

func (p platform) startExample(t testing.TB, shell e2e.Shell, ticket string, flags ...string) *e2e.Process {
	t.Helper()
	return p.start(t, shell, "Pipe", append([]string{"--ticket", save(t, ticket)}, flags...)...)
}

func throughEachServer(t *testing.T, test func(*testing.T, e2e.Shell)) {
	t.Helper()
	t.Parallel()
	for name, start := range map[string]func(testing.TB) (*e2e.Process, e2e.Shell){"dev": startDev, "pinned": startPinned} {
		t.Run(name, func(t *testing.T) {
			_, shell := start(t)
			test(t, shell)
		})
	}
}

func TestTheExamplePrintsWhatCulvertPipePrints(t *testing.T) {
	throughEachServer(t, func(t *testing.T, shell e2e.Shell) {
		onEachPlatform(t, func(t *testing.T, p platform) {
			alice := p.startExample(t, shell, ticket(t, shell, p.program, "alice"))
			alice.Stderr.Await("joined game as alice over websocket\n")
			bob := shell.Start(t, "pipe", "--ticket", save(t, ticket(t, shell, p.program, "bob")))
			alice.Stderr.Await("bob joined\n")

			const lines = "Zoë 地図 😀\r\n\n\a\x1b[2J\t\\\x7f\u0085\u2028\ufffd\xff\xe2\x80a\xed\xa0\x80\xf0\n"
			bob.Type(lines + "last\n")
			alice.Stdout.Await("bob\tlast\n")
			alice.Type(lines + "last")
			alice.EndInput()
			bob.Stderr.Await("alice left\n")
			bob.EndInput()
			if got, want := alice.ExpectSuccess(), strings.ReplaceAll(bob.ExpectSuccess(), "alice\t", "bob\t"); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	})
}

const echoPage = `import { Client } from %q;
new Client().join(%s).then(async (pipe) => {
	for await (const e of pipe) if (e.type == "message") await pipe.send(e.data, {delivery: e.delivery, to: [e.from]});
}).catch(console.error);`

func TestTheExampleTalksWithABrowser(t *testing.T) {
	throughEachServer(t, func(t *testing.T, shell e2e.Shell) {
		browser := startPage(t, shell, fmt.Sprintf(echoPage, filepath.Join(sdkFolder, "js/src/index.ts"), ticket(t, shell, "m", "web")))
		for _, p := range platforms {
			p.need(t)
			player := p.startExample(t, shell, ticket(t, shell, "m", p.program))
			player.Stderr.Await("web joined\n")
			player.Type("Hello from " + p.program + ".\n")
			player.Stdout.Await("web\tHello from " + p.program + ".\n")
			player.EndInput()
			player.ExpectSuccess()
		}
		browser.Stop() // so that its children end too
	})
}

func altered(t *testing.T, text string, change func(*api.Ticket)) string {
	t.Helper()
	var parsed api.Ticket
	must(t, json.Unmarshal([]byte(text), &parsed))
	change(&parsed)
	changed, err := json.Marshal(parsed)
	must(t, err)
	return string(changed)
}

func TestPinsAndTLS(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		_, shell := startPinned(t)
		t.Log(p.startTest(t, shell, "Pinning").ExpectSuccess())
		wrong := altered(t, ticket(t, shell, "m", "alice"), func(ticket *api.Ticket) {
			ticket.Relay.CertificateHashes, ticket.Broker = []string{strings.Repeat("ab", 32)}, ""
		})
		p.startExample(t, shell, wrong).ExpectFailure("pin_mismatch", "get a fresh ticket")
	})
}

// aged signs a token again, as if the broker had issued it ten minutes ago.
func aged(t *testing.T, token, signingKey string) string {
	t.Helper()
	claims := jwt.MapClaims{}
	parsed, _, err := jwt.NewParser().ParseUnverified(token, claims)
	must(t, err)
	for _, name := range []string{"iat", "nbf", "exp"} {
		if at, present := claims[name].(float64); present {
			claims[name] = at - (10 * time.Minute).Seconds()
		}
	}
	key, err := jwt.ParseEdPrivateKeyFromPEM([]byte(signingKey))
	must(t, err)
	token, err = parsed.SignedString(key)
	must(t, err)
	return token
}

func TestTheExampleTakesTicketsAsSavedAndExplainsBadOnes(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		key := e2e.Shell{}.Run(t, "keygen").ExpectSuccess()
		server := startServer(t, e2e.Shell{}.With("CULVERT_API_KEYS="+apiKey, "CULVERT_SIGNING_KEY="+key),
			"serve", "--bind=127.0.0.1", "--broker-port=0", "--pipe-port=0")
		shell := e2e.Shell{}.With("CULVERT_BROKER="+server.Stdout.Field("Broker URL"), "CULVERT_API_KEY="+apiKey)

		spent := "\ufeff" + strings.ReplaceAll(ticket(t, shell, "m", "alice"), "\n", "\r\n")
		alice := p.startExample(t, shell, spent, "--delivery", "unreliable")
		alice.Type(strings.Repeat("x", 256<<10+1) + "\n")
		alice.ExpectFailure("too_large", "line 1", "split it")
		p.startExample(t, shell, spent).ExpectFailure("token_spent", "ticket")

		wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+ticket(t, shell, "m", "Zoë", "--send=false"))))
		must(t, err)
		listener := p.startExample(t, shell, string(wide))
		listener.Stderr.Await("joined game as Zoë over websocket\nthis ticket may not send")
		if p.program != "mono" { // which catches it only on a terminal
			listener.Signal(os.Interrupt)
			listener.ExpectSuccess()
		}

		stale := altered(t, ticket(t, shell, "m", "bob"), func(ticket *api.Ticket) { ticket.Token = aged(t, ticket.Token, key) })
		p.startExample(t, shell, stale).ExpectFailure("token_expired", "ticket")
		p.startExample(t, shell, "").ExpectFailure("ticket_invalid", "pass one item")
	})
}
