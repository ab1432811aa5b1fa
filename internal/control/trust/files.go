package trust

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/util/textfile"
)

// keyPairFiles is a certificate and key kept in PEM files, and read again when either changes, so that a renewal
// needs no restart. It is safe for concurrent use.
type keyPairFiles struct {
	certFile, keyFile string
	log               *slog.Logger

	mu       sync.Mutex
	cert     *tls.Certificate
	loaded   [2]fileVersion
	refusal  error // why the files, as last read, were not taken
	complain rate.Sometimes
}

type fileVersion struct{ size, modified int64 }

// LoadFiles returns the configuration of a server that shows the operator's certificate, and follows its renewals.
// It refuses a chain that plainly lacks its intermediate.
func LoadFiles(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	f := &keyPairFiles{certFile: certFile, keyFile: keyFile, log: log, complain: rate.Sometimes{Interval: time.Minute}}
	if err := f.loadIfChanged(); err != nil {
		return nil, fmt.Errorf("load the TLS certificate: %w", err)
	}
	return &tls.Config{GetCertificate: f.getCertificate}, nil
}

func (f *keyPairFiles) getCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.loadIfChanged(); err != nil { // as it is halfway through a renewal, when the files do not match
		f.complain.Do(func() {
			f.log.Warn("the certificate's files cannot be loaded, so the last good pair serves", "file", f.certFile, "error", err)
		})
	}
	return f.cert, nil
}

func (f *keyPairFiles) loadIfChanged() error {
	var found [2]fileVersion
	for i, name := range []string{f.certFile, f.keyFile} {
		if info, err := os.Stat(name); err == nil { // reading says what is wrong, without repeating a key given as a name
			found[i] = fileVersion{info.Size(), info.ModTime().UnixNano()}
		}
	}
	if f.cert != nil && found == f.loaded {
		return f.refusal
	}
	chain, err := textfile.Read(f.certFile)
	if err != nil {
		return fmt.Errorf("--tls-cert: %w", err)
	}
	key, err := textfile.Read(f.keyFile)
	if err != nil {
		return fmt.Errorf("--tls-key: %w", err)
	}
	f.loaded, f.refusal = found, f.take(chain, key)
	return f.refusal
}

func (f *keyPairFiles) take(chain, key []byte) error {
	cert, err := KeyPair(chain, key)
	if err != nil {
		return fmt.Errorf("%s with the key %s: %w", f.certFile, f.keyFile, err)
	}
	if certain, err := checkChain(cert); certain {
		return fmt.Errorf("%s: %w", f.certFile, err)
	} else if err != nil {
		f.log.Warn("players will refuse the certificate, unless they trust its issuer itself", "file", f.certFile, "error", err)
	}
	if time.Now().After(cert.Leaf.NotAfter) {
		f.log.Warn("the certificate has expired, so players will refuse it: renew it", "file", f.certFile)
	}
	f.cert = &cert
	return nil
}
