package trust

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"os"
	"sync"

	"github.com/culvert/culvert/internal/textfile"
)

// Files is a certificate and key kept in PEM files, and read again when either changes, so that a renewal
// needs no restart. It is safe for concurrent use.
type Files struct {
	certFile, keyFile string

	mu     sync.Mutex
	cert   *tls.Certificate
	loaded [2]fileVersion
}

type fileVersion struct{ size, modified int64 }

// LoadFiles reads a certificate chain and its key.
func LoadFiles(certFile, keyFile string) (*Files, error) {
	f := &Files{certFile: certFile, keyFile: keyFile}
	if err := f.loadIfChanged(); err != nil {
		return nil, fmt.Errorf("load the certificate %s and its key %s: %w", certFile, keyFile, err)
	}
	return f, nil
}

// GetCertificate is for [tls.Config].
func (f *Files) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.loadIfChanged() // halfway through a renewal the files do not match, and the last good pair serves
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
