package processtest

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

func TestARelayWorksBehindATLSProxy(t *testing.T) {
	t.Parallel()
	var port, client atomic.Value
	client.Store("198.51.100.7")
	proxy := httptest.NewTLSServer(http.StripPrefix("/eu", e2e.Buffered(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port.Load().(string)})
		r.Out.Header.Set("X-Forwarded-For", client.Load().(string))
	}})))
	defer proxy.Close()
	serve := startServer(t, withSecrets, "serve", "--bind=127.0.0.1", "--broker-port=0", "--pipe-port=0", "--data-dir", t.TempDir(),
		"--public-pipe-url", proxy.URL+"/eu/", "--trusted-proxies=127.0.0.1", "--max-connections-per-address=2")
	port.Store(portOf(t, serve, "Relay"))
	stranger := bare.With("CULVERT_BROKER="+brokerURL(serve), "CULVERT_API_KEY="+apiKey)
	shell := stranger.With("SSL_CERT_FILE=" + save(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}))))

	converse(t, shell) // QUIC by the relay's pin, and WebSocket by the proxy's authority
	serve.Stdout.Await("address=198.51.100.7:0")
	client.Store("198.51.100.8")
	if report := shell.Run(t, "doctor").ExpectSuccess(); !strings.Contains(report, "messages crossed wss"+proxy.URL[len("https"):]+"/eu/v1/pipes") {
		t.Errorf("the doctor said:\n%s", report)
	}
	shell.With("CULVERT_API_KEY=").Run(t, "doctor").ExpectSuccess()
	startPipe(t, stranger, newTicket(t, shell, "carol"), "--transport=websocket").ExpectFailure("unknown authority")

	client.Store("198.51.100.9")
	for _, name := range []string{"dave", "erin"} {
		startPipe(t, shell, newTicket(t, shell, name), "--transport=websocket").Stderr.Await("joined")
	}
	startPipe(t, shell, newTicket(t, shell, "frank"), "--transport=websocket").ExpectFailure("--max-connections-per-address")
	serve.Kill() // the proxy waits for its connections
}
