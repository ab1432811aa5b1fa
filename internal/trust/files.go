package trust

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/textfile"
)

// Files is a certificate and key kept in PEM files, and read again when either changes, so that a renewal
// needs no restart. It is safe for concurrent use.
type Files struct {
	certFile, keyFile string
	log               *slog.Logger

	mu       sync.Mutex
	cert     *tls.Certificate
	loaded   [2]fileVersion
	complain rate.Sometimes
}

type fileVersion struct{ size, modified int64 }

// LoadFiles reads a certificate chain and its key.
func LoadFiles(certFile, keyFile string, log *slog.Logger) (*Files, error) {
	f := &Files{certFile: certFile, keyFile: keyFile, log: log, complain: rate.Sometimes{Interval: time.Minute}}
	if err := f.loadIfChanged(); err != nil {
		return nil, fmt.Errorf("load the certificate %s and its key %s: %w", certFile, keyFile, err)
	}
	return f, nil
}

// GetCertificate is for [tls.Config].
func (f *Files) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.loadIfChanged(); err != nil { // as it is halfway through a renewal, when the files do not match
		f.complain.Do(func() {
			f.log.Warn("the certificate's files cannot be loaded, so the last good pair serves", "file", f.certFile, "error", err)
		})
	}
	return f.cert, nil
}

func (f *Files) loadIfChanged() error {
	var found [2]fileVersion
	for i, name := range []string{f.certFile, f.keyFile} {
		info, err := os.Stat(name)
		if err != nil {
			return err
		}
		found[i] = fileVersion{info.Size(), info.ModTime().UnixNano()}
	}
	if f.cert != nil && found == f.loaded {
		return nil
	}
	chain, chainErr := textfile.Read(f.certFile)
	key, keyErr := textfile.Read(f.keyFile)
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return err
	}
	cert, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return err
	}
	f.cert, f.loaded = &cert, found
	return nil
}
