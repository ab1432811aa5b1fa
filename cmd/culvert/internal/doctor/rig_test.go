package doctor

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay"
)

const (
	apiKey      = "a-key"
	adminToken  = "an-admin-token-for-tests"
	relaySecret = "a-relay-secret-for-tests"
	// brief is for tests that sit out a whole timeout.
	brief = 1500 * time.Millisecond
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func runUntilCleanup(t *testing.T, run func(context.Context) error) {
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- run(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
}

func startBroker(t *testing.T, config broker.Config) *broker.Broker {
	config.Bind, config.SoleRelay, config.Logger = "127.0.0.1", true, cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.SigningKeys, config.RelaySecrets = []ed25519.PrivateKey{token.GenerateKey()}, []string{relaySecret}
	config.APIKeys, config.AdminToken = []broker.APIKey{{App: "game", Key: apiKey}}, adminToken
	b := must(broker.New(config))
	runUntilCleanup(t, b.Run)
	return b
}

// startRelay returns the relay's advertised address. Unlike the default on loopback, its WebSocket has TLS.
func startRelay(t *testing.T, b *broker.Broker, config relay.Config) (address string) {
	config.Bind, config.Region, config.Logger = "127.0.0.1", "eu", slog.New(slog.DiscardHandler)
	config.LocalBroker, config.RelaySecret = cmp.Or(config.LocalBroker, http.Handler(b)), relaySecret
	config.Transports = []transport.Transport{transport.QUIC{WebTransport: true}, transport.WebSocket{Plaintext: config.Plaintext}}
	r := must(relay.New(config))
	runUntilCleanup(t, r.Run)
	select {
	case <-r.Registered():
	case <-time.After(20 * time.Second):
		t.Fatal("the relay did not register")
	}
	return strings.TrimPrefix(r.Info().Endpoints[0].URL, "quic://")
}

// deploy starts a broker and the relay "eu1", and returns a config that has the key.
func deploy(t *testing.T, relayConfig relay.Config) (_ Config, address string) {
	b := startBroker(t, broker.Config{})
	relayConfig.ID = "eu1"
	return Config{BrokerURL: b.URL(), APIKey: apiKey}, startRelay(t, b, relayConfig)
}

type examined struct {
	t *testing.T
	Report
}

func examine(t *testing.T, config Config) examined {
	t.Helper()
	report, err := Examine(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(report)
		}
	})
	return examined{t, report}
}

// expect wants a finding whose detail and cure have all the words between them.
func (e examined) expect(verdict Verdict, subject, check string, words ...string) {
	e.t.Helper()
findings:
	for _, f := range e.Report {
		for _, word := range words {
			if !strings.Contains(f.Detail+" "+f.Cure, word) {
				continue findings
			}
		}
		if f.Verdict == verdict && f.Subject == subject && f.Check == check {
			return
		}
	}
	e.t.Errorf("no %q for %s's %s with %q", verdict, subject, check, words)
}

func (e examined) expectFailures(want int) {
	e.t.Helper()
	if got := e.Count(Failed); got != want {
		e.t.Errorf("%d checks failed, want %d", got, want)
	}
}

// faultyPath is the network between the doctor and the relays.
type faultyPath struct {
	// UDP packets over these sizes are dropped.
	maxOut, maxIn int
	// divert maps a TCP address to the one that answers in its place, or to "" for silence.
	divert map[string]string
}

const anySize = 1 << 16

func (faultyPath) Listen(address string) (net.Listener, error) {
	return transport.System.Listen(address)
}

func (p faultyPath) Dial(ctx context.Context, address string) (net.Conn, error) {
	if other, diverted := p.divert[address]; diverted && other == "" {
		<-ctx.Done()
		return nil, ctx.Err()
	} else if diverted {
		address = other
	}
	return transport.System.Dial(ctx, address)
}

func (p faultyPath) ListenPacket(address string) (net.PacketConn, error) {
	socket, err := net.ListenPacket("udp", address)
	return faultySocket{socket, p}, err
}

type faultySocket struct {
	net.PacketConn
	path faultyPath
}

func (s faultySocket) WriteTo(packet []byte, to net.Addr) (int, error) {
	if len(packet) > s.path.maxOut {
		return len(packet), nil
	}
	return s.PacketConn.WriteTo(packet, to)
}

func (s faultySocket) ReadFrom(packet []byte) (int, net.Addr, error) {
	for {
		if n, from, err := s.PacketConn.ReadFrom(packet); err != nil || n <= s.path.maxIn {
			return n, from, err
		}
	}
}

// withCertificate gives a relay 90 days of certificate for host, and returns the roots that trust it.
func withCertificate(t *testing.T, host string, expiresIn time.Duration) (relay.Config, *x509.CertPool) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	expiry := time.Now().Add(expiresIn)
	template := &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(host)}, NotBefore: expiry.AddDate(0, 0, -90), NotAfter: expiry}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	save := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "pem")
		if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	return relay.Config{TLSCert: save("CERTIFICATE", der), TLSKey: save("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))}, roots
}
