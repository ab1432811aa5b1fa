package netproxy_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/regions"
)

// Loopback is never proxied, so servers go by a name that only the proxy knows. Go refuses to look up an onion name, so a
// client that ignores the proxy fails without asking DNS.
const serverName = "server.onion"

const login = "player:p%40ss-word"

var wrongPin = strings.Repeat("ab", 32)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func setProxy(t *testing.T, proxyURL, exceptions string) {
	for name, value := range map[string]string{"HTTPS_PROXY": proxyURL, "HTTP_PROXY": proxyURL, "NO_PROXY": exceptions} {
		t.Setenv(strings.ToLower(name), "")
		t.Setenv(name, value)
	}
}

// startProxy returns the URL of a proxy that wants a login, and takes serverName for loopback.
func startProxy(t *testing.T, scheme string) string {
	var tunnels sync.WaitGroup
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tunnels.Add(1)
		defer tunnels.Done()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		host, port, _ := net.SplitHostPort(r.Host)
		if _, password, _ := r.BasicAuth(); password != "p@ss-word" || host != serverName || r.Method != http.MethodConnect {
			_, _ = io.WriteString(client, "HTTP/1.1 407\r\n\r\n")
			return
		}
		upstream, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		tunnels.Go(func() {
			_, _ = io.Copy(upstream, client)
			upstream.Close()
		})
		_, _ = io.Copy(client, upstream)
	}))
	if scheme == "https" {
		server.StartTLS()
		roots := filepath.Join(t.TempDir(), "roots.pem")
		must(t, os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
		t.Setenv("SSL_CERT_FILE", roots)
	} else {
		server.Start()
	}
	t.Cleanup(func() {
		server.Close()
		tunnels.Wait()
	})
	return scheme + "://" + login + "@" + server.Listener.Addr().String()
}

// startRelay returns a WebSocket listener, its URL and its hashes.
func startRelay(t *testing.T) (transport.Listener, string, []string) {
	certificate, err := trust.NewRotating(nil)
	must(t, err)
	options := transport.ListenOptions{ServeHTTP: func(ctx context.Context, l net.Listener, h http.Handler, config *tls.Config) error {
		return httpserve.Run(ctx, l, httpserve.WithProbes(h), httpserve.Config{TLS: config, Abrupt: true})
	}}
	listener, err := transport.WebSocket{}.ListenWith("127.0.0.1:0", &tls.Config{GetCertificate: certificate.GetCertificate}, options)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, listener.Endpoints(serverName)[0].URL, certificate.Hashes()
}

func dialRelay(ctx context.Context, relayURL string, hashes ...string) (transport.Conn, error) {
	pinned, err := trust.RelayClient(hashes, nil)
	if err != nil {
		return nil, err
	}
	return transport.WebSocket{Network: transport.System}.Dial(ctx, relayURL, pinned)
}

func TestEveryClientUsesTheProxyAndStillChecksItsPin(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			if scheme == "https" && runtime.GOOS != "linux" {
				t.Skip("needs a system that trusts SSL_CERT_FILE")
			}
			setProxy(t, startProxy(t, scheme), "other.onion")
			t.Run("websocket", testWebSocket)
			t.Run("broker", testBroker)
			t.Run("probe", testProbe)
		})
	}
}

func testWebSocket(t *testing.T) {
	listener, relayURL, hashes := startRelay(t)
	if _, err := dialRelay(t.Context(), relayURL, wrongPin); !errors.Is(err, pipe.ErrPinMismatch) {
		t.Errorf("with the wrong pin: got %v", err)
	}
	client, err := dialRelay(t.Context(), relayURL, hashes...)
	must(t, err)
	defer client.Close()
	_, err = client.Write([]byte("hello"))
	must(t, err)
	server, err := listener.Accept()
	must(t, err)
	defer server.Close()
	_, err = io.ReadFull(server, make([]byte, 5))
	must(t, err)
}

func testBroker(t *testing.T) {
	certificate, pin, err := trust.BrokerIdentity(make([]byte, 32))
	must(t, err)
	broker := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	broker.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	broker.StartTLS()
	defer broker.Close()
	for _, network := range []transport.Network{nil, transport.System} { // a game server's, and a player's
		for pin, want := range map[string]error{pin: nil, wrongPin: pipe.ErrPinMismatch} {
			client, err := brokerclient.New(brokerclient.Config{
				URL: strings.Replace(broker.URL, "127.0.0.1", serverName, 1), Pin: pin, Network: network,
			})
			must(t, err)
			if err := client.Do(t.Context(), http.MethodGet, "/health", "", nil, nil); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
			client.Close()
		}
	}
}

func testProbe(t *testing.T) {
	_, relayURL, hashes := startRelay(t)
	relay, err := url.Parse(relayURL)
	must(t, err)
	probeURL := "https://" + relay.Host + probe.Path
	for range 10 { // a busy machine can miss the prober's deadline
		got, err := regions.Prober{}.Measure(t.Context(), []api.Region{
			{ID: "pinned", Probe: api.Probe{HTTP: probeURL, CertificateHashes: hashes}},
			{ID: "mispinned", Probe: api.Probe{HTTP: probeURL, CertificateHashes: []string{wrongPin}}},
		})
		must(t, err)
		if got.Regions[1].Loss != 1 {
			t.Fatalf("got %+v", got)
		}
		if got.Regions[0].Loss == 0 {
			return
		}
	}
	t.Error("the region never answered")
}

func TestNoProxyConnectsDirectly(t *testing.T) {
	setProxy(t, startProxy(t, "http"), serverName)
	_, relayURL, hashes := startRelay(t)
	if _, err := dialRelay(t.Context(), relayURL, hashes...); err == nil || strings.Contains(err.Error(), "proxy") {
		t.Errorf("got %v, want a failure to find the name", err)
	}
}

func TestAProxysRefusalNamesTheCureAndNoPassword(t *testing.T) {
	proxyURL := strings.Replace(startProxy(t, "http"), login, "player:hunter2", 1)
	_, relayURL, hashes := startRelay(t)
	for scheme, want := range map[string]string{"http": "407 Proxy Authentication Required", "ftp": "must be http, https or socks5"} {
		setProxy(t, strings.Replace(proxyURL, "http", scheme, 1), "")
		_, err := dialRelay(t.Context(), relayURL, hashes...)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "HTTPS_PROXY") ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", scheme, err)
		}
	}
}

func TestADialThroughASilentProxyEndsWithItsContext(t *testing.T) {
	for _, scheme := range []string{"http", "https", "socks5"} {
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var serving sync.WaitGroup
		serving.Go(func() {
			if conn, err := silent.Accept(); err == nil {
				defer conn.Close()
				_, _ = conn.Read(make([]byte, 1))
				cancel()
				_, _ = io.Copy(io.Discard, conn)
			}
		})
		setProxy(t, scheme+"://"+silent.Addr().String(), "")
		if _, err := dialRelay(ctx, "wss://"+serverName+":1/v1/pipes", wrongPin); err == nil || ctx.Err() == nil {
			t.Errorf("%s: got %v before the proxy had heard anything", scheme, err)
		}
		cancel()
		silent.Close()
		serving.Wait()
	}
}
