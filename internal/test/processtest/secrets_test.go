package processtest

import (
	"encoding/base64"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

const hexSecret = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"

func loopbackServe(t *testing.T) e2e.Shell {
	return bare.With("CULVERT_BIND=127.0.0.1", "CULVERT_BROKER_PORT=0", "CULVERT_PIPE_PORT=0", "CULVERT_DATA_DIR="+t.TempDir())
}

func TestNoErrorRepeatsAMisplacedSecret(t *testing.T) {
	t.Parallel()
	pem := bare.Run(t, "keygen").ExpectSuccess()
	body, wrapped := strings.Split(pem, "\n")[1], base64.StdEncoding.EncodeToString([]byte(pem))
	keyed := loopbackServe(t).With("CULVERT_API_KEYS=game:" + apiKey)
	for _, test := range []struct {
		shell        e2e.Shell
		args         []string
		secret, says string
	}{
		{keyed.With("CULVERT_TLS_CERT="+save(t, "x"), "CULVERT_TLS_KEY="+pem), []string{"serve"}, body, "--tls-key: the PEM itself"},
		{keyed.With("CULVERT_TLS_CERT="+pem, "CULVERT_TLS_KEY="+pem), []string{"serve"}, body, "--tls-cert: the PEM itself"},
		{keyed.With("CULVERT_SIGNING_KEY=" + wrapped), []string{"serve"}, wrapped[40:70], "path of a file"},
		{keyed.With("CULVERT_ADMIN_TOKEN_FILE=hunter2"), []string{"serve"}, "hunter2", "CULVERT_ADMIN_TOKEN_FILE"},
		{keyed.With("CULVERT_CAPACITY=" + hexSecret), []string{"serve"}, hexSecret, "CULVERT_CAPACITY"},
		{keyed.With("CULVERT_ADMIN_TOKEN=hunter2"), []string{"serve", "--capacity=hunter2"}, "hunter2", "--capacity"},
		{keyed, []string{"serve", "--public-host=game:" + apiKey}, apiKey, "public host"},
		{keyed, []string{"serve", "--public-pipe-url=ftp://ann:hunter2@127.0.0.1"}, "hunter2", "URL"},
		{keyed, []string{"serve", pem}, body, "flag syntax"},
		{keyed, []string{"serve", "-k" + hexSecret}, hexSecret, "unknown"},
		{loopbackServe(t).With("CULVERT_API_KEYS=" + hexSecret + ":game"), []string{"dev", "--port=70000"}, hexSecret, "app:key"},
		{bare, []string{hexSecret}, hexSecret, "unknown command"},
		{bare, []string{"token", "game:" + hexSecret}, hexSecret, "unexpected argument"},
		{bare, []string{"pipe", `--ticket={"token":"hunter2"}`}, "hunter2", "path of a file"},
		{bare, []string{"health", "--url=http://ann:hunter2@127.0.0.1:port/"}, "hunter2", "--url"},
	} {
		p := test.shell.Run(t, test.args...)
		p.ExpectFailure(test.says)
		if strings.Contains(p.Stdout.String()+p.Stderr.String(), test.secret) {
			t.Errorf("the error about %q repeats the secret", test.says)
		}
	}
}

func TestNoLogLineRepeatsAMisplacedSecret(t *testing.T) {
	t.Parallel()
	shell := loopbackServe(t).With("CULVERT_API_KEYS_FILE=" + save(t, "game:"+hexSecret))
	serve := startServer(t, shell, "serve", "--region", hexSecret, "--relay-id", hexSecret)
	serve.Stop()
	if log := serve.Stdout.String(); strings.Contains(log, hexSecret) || !strings.Contains(log, "relay=[hidden]") {
		t.Error("the output has the key, or lacks the relay's id")
	}
}

func TestKeysThatAreCommentedOutStopWorking(t *testing.T) {
	t.Parallel()
	keys := save(t, "# game:old-key\ngame:new-key # since May\n")
	signingKey := save(t, bare.Run(t, "keygen").ExpectSuccess())
	shell := bare.With("CULVERT_API_KEYS_FILE="+keys, "CULVERT_RELAY_SECRET=a-relay-secret-for-tests")
	broker := startServer(t, shell, "broker", "--bind=127.0.0.1", "--broker-port=0", "--signing-key", signingKey)
	status := func(key string) int { return statusWithKey(t, brokerURL(broker)+"/v1/rooms", key) }
	if old, current := status("old-key"), status("new-key"); old != 401 || current != 200 {
		t.Errorf("the old key got %d, and the new one %d", old, current)
	}
	if runtime.GOOS != "windows" {
		hangUp(t, broker, "secrets reloaded", map[string]string{keys: "# game:new-key\n"})
		if got := status("new-key"); got != 401 {
			t.Errorf("the last key got %d once it was commented out", got)
		}
	}
}

func TestQuotedVariablesGiveTheCleanResult(t *testing.T) {
	t.Parallel()
	shell := loopbackServe(t).With(`CULVERT_API_KEYS="game:`+apiKey+`"`, `CULVERT_REGION='eu'`, `CULVERT_CAPACITY="50"`,
		`CULVERT_TRUSTED_PROXIES="10.0.0.1", "10.0.0.2"`, `CULVERT_TLS_CERT=""`)
	ticket := newTicket(t, asGameServer(startServer(t, shell, "serve"), `"`+apiKey+`"`), "alice")
	expectText(t, ticket.App+" "+ticket.Relay.Region, "game eu")
	shell.With(`CULVERT_API_KEYS="game:`+apiKey).Run(t, "serve").ExpectFailure("CULVERT_API_KEYS", "quotes")
	shell.With(`CULVERT_REGION_NAME="Europe`).Run(t, "serve").ExpectFailure("CULVERT_REGION_NAME", "quotes")
}

func TestKeygenMakesItsFilePrivate(t *testing.T) {
	t.Parallel()
	file, err := os.Create(t.TempDir() + "/signing.pem")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	e2e.Shell{Stdout: file}.Run(t, "keygen").ExpectSuccess()
	if info, err := file.Stat(); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}

func statusWithKey(t *testing.T, url, key string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}
