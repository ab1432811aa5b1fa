// Package domaintest leaves a certificate where a server with a domain looks for it, as an earlier order would have.
package domaintest

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/domain"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/pipe/transport"
)

// Domain is localhost, which needs no DNS server.
type Domain struct {
	Config transport.Domain
	// Roots trust what Store leaves.
	Roots *x509.CertPool

	t      testing.TB
	seed   []byte
	folder domain.Folder
	chain  []byte
}

// New makes a certificate of 90 days that has so long left, for the server whose keys derive from the seed.
func New(t testing.TB, directory string, seed []byte, left time.Duration) *Domain {
	t.Helper()
	d := &Domain{Config: transport.Domain{Name: "localhost", Directory: directory, DataDir: t.TempDir()}, Roots: x509.NewCertPool(), t: t, seed: seed}
	key, err := trust.DeriveKey(seed)
	d.must(err)
	expiry := time.Now().Add(left)
	template := &x509.Certificate{DNSNames: []string{d.Config.Name}, NotBefore: expiry.AddDate(0, 0, -90), NotAfter: expiry}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	d.must(err)
	d.chain = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	d.Roots.AppendCertsFromPEM(d.chain)
	d.folder, err = domain.InDataDir(d.Config.DataDir)
	d.must(err)
	return d
}

// Store puts the certificate in the data directory.
func (d *Domain) Store() {
	record, err := json.Marshal(map[string]any{"format": 1, "directory": d.Config.Directory, "chain": string(d.chain)})
	d.must(err)
	d.must(d.folder.Save(d.t.Context(), d.Config.Name, record))
}

// Certify returns a relay's LocalBroker that gives the relay a domain with no certificate, and a function that makes
// the first one arrive. Nothing is ever ordered.
func Certify(t testing.TB, broker http.Handler) (_ http.Handler, roots *x509.CertPool, arrive func()) {
	t.Helper()
	d := New(t, "https://127.0.0.1/unused", make([]byte, 32), 80*24*time.Hour)
	manager, err := domain.New(d.Config, d.seed, d.folder, slog.New(slog.DiscardHandler))
	d.must(err)
	own, _, err := trust.BrokerIdentity(d.seed)
	d.must(err)
	d.Store()
	return certified{broker, manager, own}, d.Roots, func() {
		if err := manager.Load(t.Context()); err != nil {
			t.Error(err)
		}
	}
}

type certified struct {
	http.Handler
	manager *domain.Manager
	own     tls.Certificate
}

func (c certified) Certificates() (*domain.Manager, tls.Certificate) { return c.manager, c.own }

func (d *Domain) must(err error) {
	if d.t.Helper(); err != nil {
		d.t.Fatal(err)
	}
}
