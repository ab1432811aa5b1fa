package webtest

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/culvert/culvert/internal/control/trust"
)

func TestPageSaysAtOnceThatItCannotTrustItsBroker(t *testing.T) {
	t.Parallel()
	site := gameSite(t)
	inEachBrowser(t, func(t *testing.T, open func(*testing.T, string) *tab) {
		web, f := open(t, site).withSDK(), startFleet(t)
		// On loopback a broker has no TLS, so this stands in for it, with the key that it would have elsewhere.
		certificate, pin, err := trust.BrokerIdentity(make([]byte, 32))
		must(t, err)
		broker := httptest.NewUnstartedServer(http.NotFoundHandler())
		broker.TLS, broker.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, log.New(io.Discard, "", 0)
		broker.StartTLS()
		defer broker.Close()
		ticket := f.ticket("m", "game", "alice")
		ticket.Broker, ticket.BrokerPin = broker.URL, pin

		web.exec("globalThis.p = await new Client().join(%s)", ticket)
		f.restartRelay()
		web.await("p.error")
		web.want("[unreachable true]", "return [p.error.reason, p.error.message.includes('--tls-cert')]")
	})
}
