package bench

import (
	"crypto/rand"
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
	"github.com/culvert/culvert/sdk/gameserver"
)

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

type certificate struct {
	file, keyFile string
	roots         *x509.CertPool
}

func newCertificate(b *testing.B) certificate {
	dir := b.TempDir()
	c := certificate{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), x509.NewCertPool()}
	e2e.Shell{Program: testneed.Program(b, "openssl")}.Run(b, "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
		"-nodes", "-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1", "-out", c.file, "-keyout", c.keyFile).ExpectSuccess()
	if text, err := os.ReadFile(c.file); err != nil || !c.roots.AppendCertsFromPEM(text) {
		b.Fatalf("read the certificate: %v", err)
	}
	return c
}

// fleet is a broker in a process of its own, so that a relay's figures are the relay's alone.
type fleet struct {
	*testing.B
	shell     e2e.Shell
	brokerURL string
	tls       certificate
	game      *gameserver.Client
}

func startFleet(b *testing.B, c certificate) *fleet {
	key, keyFile := rand.Text(), filepath.Join(b.TempDir(), "signing.key")
	f := &fleet{B: b, tls: c, shell: e2e.Shell{Env: []string{"CULVERT_API_KEYS=bench:" + key, "CULVERT_RELAY_SECRET=" + rand.Text() + rand.Text()}}}
	check(b, os.WriteFile(keyFile, []byte(f.shell.Run(b, "keygen").ExpectSuccess()), 0o600))
	f.brokerURL = f.shell.Start(b, "broker", "--bind=127.0.0.1", "--broker-port=0", "--signing-key", keyFile, "--log-level=error").
		Stdout.Field("Broker URL")
	var err error
	f.game, err = gameserver.NewClient(gameserver.Config{BrokerURL: f.brokerURL, APIKey: key})
	check(b, err)
	b.Cleanup(func() { _ = f.game.Close() })
	return f
}

// startRelay pins it to core 0. With TLS, players connect as they do to a public relay.
func (f *fleet) startRelay(flags ...string) *e2e.Process {
	pinned := f.shell
	pinned.Core = "0"
	relay := pinned.Start(f, append([]string{
		"relay", "--bind=127.0.0.1", "--pipe-port=0", "--broker", f.brokerURL, "--tls-cert", f.tls.file, "--tls-key", f.tls.keyFile, "--log-level=error",
	}, flags...)...)
	relay.Stdout.Await("Ready.")
	return relay
}
