package doctor

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/culvert/culvert/internal/control/trust/trusttest"
)

func TestFaultsOfAProxysChainAreNamed(t *testing.T) {
	t.Parallel()
	chain, roots := trusttest.NewChain(t), x509.NewCertPool()
	roots.AddCert(chain.Root)
	for words, served := range map[string][][]byte{
		"reversed": {chain.Intermediate.Raw, chain.Leaf.Raw},
		`add the intermediate certificate of "Test Intermediate"`: {chain.Leaf.Raw},
	} {
		proxy := httptest.NewUnstartedServer(http.NotFoundHandler())
		proxy.Config.ErrorLog = log.New(io.Discard, "", 0)
		proxy.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: served, PrivateKey: chain.Key}}}
		proxy.StartTLS()
		defer proxy.Close()
		examine(t, Config{BrokerURL: proxy.URL, RootCAs: roots}).expect(Failed, "broker", "certificate", words)
	}
}
