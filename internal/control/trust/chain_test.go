package trust_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/control/trust/trusttest"
)

// savedChain is one file, with the key and some of the certificates.
type savedChain struct {
	trusttest.Chain
	path     string
	modified time.Time
	log      strings.Builder
}

func newSavedChain(t *testing.T, issuerURLs ...string) *savedChain {
	return &savedChain{Chain: trusttest.NewChain(t, issuerURLs...), path: filepath.Join(t.TempDir(), "both.pem"), modified: time.Now()}
}

func (s *savedChain) write(certs ...*x509.Certificate) {
	text := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(s.Key))})
	for _, cert := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	s.modified = s.modified.Add(time.Minute)
	must(0, errors.Join(os.WriteFile(s.path, text, 0o600), os.Chtimes(s.path, s.modified, s.modified)))
}

func (s *savedChain) load(certs ...*x509.Certificate) (*tls.Config, error) {
	s.write(certs...)
	return trust.LoadFiles(s.path, s.path, slog.New(slog.NewTextHandler(&s.log, nil)))
}

func TestAChainInAnyOrderIsServedInTheRightOne(t *testing.T) {
	s := newSavedChain(t)
	for _, order := range [][]*x509.Certificate{{s.Root, s.Intermediate, s.Leaf}, {s.Leaf, s.Root, s.Intermediate}} {
		files, err := s.load(order...)
		if err != nil || s.log.Len() > 0 {
			t.Fatalf("got %v, and the log %q", err, s.log.String())
		}
		if !reflect.DeepEqual(must(files.GetCertificate(nil)).Certificate, [][]byte{s.Leaf.Raw, s.Intermediate.Raw, s.Root.Raw}) {
			t.Error("the chain is not served from its leaf to its root")
		}
	}
}

func TestAChainWithoutItsIntermediateIsRefused(t *testing.T) {
	const cure = "add the intermediate certificate of"
	public, private := newSavedChain(t, "http://ca.invalid/intermediate"), newSavedChain(t)
	if _, err := public.load(public.Leaf); err == nil || !strings.Contains(err.Error(), cure+` "Test Intermediate" (from http://ca.invalid/`) {
		t.Errorf("a public leaf alone: %v", err)
	}
	if _, err := private.load(private.Leaf, private.Root); err == nil || !strings.Contains(err.Error(), cure) {
		t.Errorf("a leaf and a root: %v", err)
	}
	if _, err := private.load(private.Leaf); err != nil || !strings.Contains(private.log.String(), cure) {
		t.Errorf("a leaf whose issuer may be a private root: %v, and the log %q", err, private.log.String())
	}

	files := must(public.load(public.Leaf, public.Intermediate))
	public.log.Reset()
	public.write(public.Leaf)
	if served := must(files.GetCertificate(nil)); len(served.Certificate) != 2 || !strings.Contains(public.log.String(), cure) {
		t.Errorf("after a bad renewal it serves %d certificates, and logs %q", len(served.Certificate), public.log.String())
	}
}
