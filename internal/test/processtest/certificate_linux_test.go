package processtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// selfSigned returns a certificate for loopback and its key, in PEM.
func selfSigned(t *testing.T) (cert, key string) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func TestCertificateIsReplacedUnderLiveTraffic(t *testing.T) {
	t.Parallel()
	oldCert, oldKey := selfSigned(t)
	newCert, newKey := selfSigned(t)
	certFile, keyFile := save(t, "\ufeff"+oldCert), save(t, oldKey)
	serve := startServer(t, withSecrets, "serve", "--bind=127.0.0.1", "--broker-port=0", "--pipe-port=0",
		"--data-dir", t.TempDir(), "--tls-cert", certFile, "--tls-key", keyFile)
	player := bare.With("CULVERT_BROKER="+brokerURL(serve), "CULVERT_API_KEY="+apiKey)
	trustsOld, trustsNew := player.With("SSL_CERT_FILE="+save(t, oldCert)), player.With("SSL_CERT_FILE="+save(t, newCert))
	alice, bob := meet(t, trustsOld)

	powerShell := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for path, text := range map[string]string{certFile: newCert, keyFile: newKey} {
		saved, err := powerShell.String(strings.ReplaceAll(text, "\n", "\r\n"))
		if err := errors.Join(err, os.WriteFile(path, []byte(saved), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	runToken(t, trustsOld, "carol").ExpectFailure("certificate")
	t.Run("newcomers get the new one", func(t *testing.T) { converse(t, trustsNew) })

	alice.Type("still here\n")
	bob.Stdout.Await("alice\tstill here\n")
	expectText(t, alice.Stderr.String(), "joined chat as alice over quic\nbob joined\n")
	expectText(t, bob.Stderr.String(), "joined chat as bob over websocket\nalice joined\n")
}
