// Package acmetest runs Pebble, Let's Encrypt's authority for tests, on loopback.
package acmetest

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/trust/trusttest"
	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
)

// Domain is the one name that leads to loopback with no DNS server.
const Domain = "localhost"

// Authority really validates its challenges.
type Authority struct {
	*e2e.Process
	// Port stands for 443: it is where the authority looks for the domain's server.
	Port string
	// Flags give a server the domain and this authority.
	Flags []string
	// Trust is the variable with which a process believes the authority and its certificates.
	Trust string
}

// Start returns an authority whose certificates last so long. The flags are Pebble's.
func Start(t testing.TB, lifetime time.Duration, flags ...string) *Authority {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	program, dir := testneed.Program(t, "pebble"), t.TempDir()
	save := func(name string, data []byte) string {
		must(os.WriteFile(filepath.Join(dir, name), data, 0o600))
		return filepath.Join(dir, name)
	}
	own := trusttest.NewChain(t)
	key, err := x509.MarshalPKCS8PrivateKey(own.Key)
	must(err)
	address, management := fmt.Sprint("127.0.0.1:", testneed.Port(t)), fmt.Sprint("127.0.0.1:", testneed.Port(t))
	port := testneed.Port(t)
	config, err := json.Marshal(map[string]any{"pebble": map[string]any{
		"listenAddress": address, "managementListenAddress": management, "tlsPort": port, "certificateValidityPeriod": lifetime / time.Second,
		"certificate": save("own.pem", asPEM(own.Leaf, own.Intermediate)),
		"privateKey":  save("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}})
	must(err)
	shell := e2e.Shell{Program: program}.With("PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0")
	a := &Authority{
		Process: shell.Start(t, append(flags, "-config", save("config.json", config))...), Port: fmt.Sprint(port),
		Flags: []string{"--domain", Domain, "--acme-directory", "https://" + address + "/dir"},
	}
	a.Stdout.Await("ACME directory available")
	a.Trust = "SSL_CERT_FILE=" + save("roots.pem", append(asPEM(own.Root), issuingRoot(t, management, own.Root)...))
	return a
}

// Orders counts those that have been placed.
func (a *Authority) Orders() int { return strings.Count(a.Stdout.String(), "Added order") }

// issuingRoot is new with each run. Pebble says that it listens just before it does.
func issuingRoot(t testing.TB, address string, own *x509.Certificate) []byte {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AddCert(own)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+address+"/roots/0", nil)
	for began := time.Now(); request != nil && time.Since(began) < e2e.Patience; time.Sleep(20 * time.Millisecond) {
		var reply *http.Response
		if reply, err = client.Do(request); err == nil {
			defer reply.Body.Close()
			root, _ := io.ReadAll(reply.Body) // a short one fails the test's first handshake
			return root
		}
	}
	t.Fatal(err)
	return nil
}

func asPEM(certificates ...*x509.Certificate) (text []byte) {
	for _, certificate := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return text
}
