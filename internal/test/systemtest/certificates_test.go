package systemtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/sdk"
)

// saveCertificate writes a new certificate for the relay with its key, and returns the roots that trust it alone.
func (w *world) saveCertificate(file string) *x509.CertPool {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.must(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(relayIP)}}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	w.must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	w.must(err)
	cert, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	w.must(os.WriteFile(file, append(cert, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...), 0o600))
	w.must(os.Chtimes(file, time.Now(), time.Now())) // the disk's clock is the real one
	return roots
}

func TestEveryListenerTakesARenewedCertificateAndDropsNobody(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		file := filepath.Join(w.TempDir(), "relay.pem")
		roots := w.saveCertificate(file)
		trusting := func(config *sdk.Config) { config.RootCAs = roots }
		openPage := func() *page { return w.dialPage(&tls.Config{RootCAs: roots}).giveKey().read(nil) }
		w.startBroker()
		config := w.webRelayConfig(relay.RoomLimits{})
		config.Transports, config.TLSCert, config.TLSKey = nil, file, file
		w.startRelay(config)

		recordings := map[string]*recording{}
		for _, via := range []string{"quic", "websocket", webTransport} {
			alice, bob := w.meet(w.player("alice "+via, via, trusting), w.player("bob "+via, via, trusting), via)
			w.every(100*time.Millisecond, func(n int) { w.must(alice.Broadcast(numbered(n, 100), pipe.Reliable)) })
			recordings[via] = bob.record()
		}
		host := openPage().hostRoom()
		time.Sleep(time.Second)

		roots = w.saveCertificate(file)
		for via := range recordings {
			w.player(via, via, trusting).join("newcomers")
		}
		openPage().askToJoin(host.code)
		host.expect(blitz.Connected{ClientID: 1})
		for via, recording := range recordings {
			before := recording.take()
			time.Sleep(time.Second)
			if after := recording.take(); after.reliableBytes < 900 || len(before.others)+len(after.others) > 0 {
				w.Fatalf("on %s, %d bytes came in a second, and the events %v %v", via, after.reliableBytes, before.others, after.others)
			}
		}
	})
}
