package processtest

import (
	"crypto/tls"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/acmetest"
	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/redistest"
	"github.com/culvert/culvert/internal/test/testneed"
)

const obtained = "certificate obtained"

func startWithDomain(t *testing.T, authority *acmetest.Authority, shell e2e.Shell, args ...string) *e2e.Process {
	t.Helper()
	return startServer(t, shell.With(authority.Trust), slices.Concat(args, authority.Flags, []string{"--bind=127.0.0.1"})...)
}

// awaitDomainInTickets waits for the heartbeat that tells the broker of a relay's first certificate.
func awaitDomainInTickets(t *testing.T, game e2e.Shell) {
	t.Helper()
	until(t, "tickets name the relay's domain", func() bool {
		var ticket struct {
			Relay struct{ CertificateHashes []string }
		}
		issued := game.Run(t, "token", "--match", time.Now().String(), "--pipe=p", "--player=a")
		return issued.Wait() == 0 && json.Unmarshal([]byte(issued.Stdout.String()), &ticket) == nil && len(ticket.Relay.CertificateHashes) == 0
	})
}

func TestServeGetsOneCertificateAndKeepsItsPin(t *testing.T) {
	t.Parallel()
	authority, dir := acmetest.Start(t, time.Hour), t.TempDir()
	brokerPort := strconv.Itoa(testneed.Port(t))
	start := func() *e2e.Process {
		return startWithDomain(t, authority, withSecrets, "serve", "--broker-port", brokerPort, "--pipe-port", authority.Port, "--data-dir", dir)
	}
	serve := start()
	serve.Stdout.Await(obtained)
	expectText(t, brokerURL(serve), "https://localhost:"+authority.Port)
	trusting := asGameServer(serve, apiKey).With(authority.Trust)
	awaitDomainInTickets(t, trusting)
	t.Run("by name", func(t *testing.T) { converse(t, trusting) })
	t.Run("doctor", func(t *testing.T) { trusting.Run(t, "doctor").ExpectSuccess() })
	for _, address := range []string{"127.0.0.1:" + brokerPort, "127.0.0.1:" + authority.Port, "localhost:" + authority.Port} {
		pinned := asGameServer(serve, apiKey).With("CULVERT_BROKER=https://"+address, "CULVERT_BROKER_PIN="+serve.Stdout.Field("Broker pin"))
		if ticket := newTicket(t, pinned, "carol"); ticket.Broker != brokerURL(serve) || ticket.BrokerPin != "" || len(ticket.Relay.CertificateHashes) > 0 {
			t.Errorf("a browser could not renew this ticket from %s: %s %s %v", address, ticket.Broker, ticket.BrokerPin, ticket.Relay.CertificateHashes)
		}
	}

	stranger := tls.Dialer{Config: &tls.Config{ServerName: "other.test", InsecureSkipVerify: true}}
	conn, err := stranger.DialContext(t.Context(), "tcp", "127.0.0.1:"+authority.Port)
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
	serve.Kill()
	start()
	t.Run("after a restart", func(t *testing.T) { converse(t, trusting) })
	if authority.Orders() != 1 {
		t.Errorf("%d orders were placed", authority.Orders())
	}
}

func TestPinnedPlayersAreServedWhileThereIsNoCertificate(t *testing.T) {
	t.Parallel()
	const down, noRecord = "is down or cannot be reached", "has an A or AAAA record"
	for cause, flags := range map[string][]string{"open that port": nil, down: nil, noRecord: {acmetest.WithoutRecords(t)}} {
		t.Run(cause, func(t *testing.T) {
			authority := acmetest.Start(t, time.Hour, flags...)
			if cause == down {
				authority.Kill()
			}
			serve := startWithDomain(t, authority, withSecrets, "serve", "--broker-port=0", "--pipe-port=0", "--metrics-addr=127.0.0.1:0")
			if serve.Stdout.Await("no certificate was obtained"); !strings.Contains(serve.Stdout.String(), cause) {
				t.Fatalf("the log names another cause:\n%s", serve.Stdout)
			}
			converse(t, asGameServer(serve, apiKey).With("CULVERT_BROKER_PIN="+serve.Stdout.Field("Broker pin")))
			if page := serve.Metrics(); !strings.Contains(page, "culvert_certificate_order_failures ") || strings.Contains(page, "order_failures 0") {
				t.Errorf("the metrics show no failure:\n%s", page)
			}
		})
	}
}

func TestBrokersShareACertificateAndARelayGetsItsOwn(t *testing.T) {
	t.Parallel()
	brokers, relays := acmetest.Start(t, time.Hour), acmetest.Start(t, time.Hour)
	shell := withSecrets.With("CULVERT_REDIS="+redistest.Start(t, redistest.Options{}).URL(),
		"CULVERT_SIGNING_KEY="+bare.Run(t, "keygen").ExpectSuccess())
	startWithDomain(t, brokers, shell, "broker", "--broker-port", brokers.Port).Stdout.Await(obtained)
	second := startWithDomain(t, brokers, shell, "broker", "--broker-port=0")

	relay := startWithDomain(t, relays, withSecrets, "relay", "--pipe-port", relays.Port,
		"--broker", brokerURL(second), "--broker-pin", second.Stdout.Field("Broker pin"))
	relay.Stdout.Await(obtained)
	game := asGameServer(second, apiKey).With(brokers.Trust)
	awaitDomainInTickets(t, game)
	startPipe(t, bare.With(relays.Trust), newTicket(t, game, "alice")).Stderr.Await("joined chat")
	if brokers.Orders() != 1 {
		t.Errorf("the brokers placed %d orders", brokers.Orders())
	}
}

func TestARelayAdvertisesAnotherPortThanItBinds(t *testing.T) {
	t.Parallel()
	serve := startServer(t, withSecrets, "serve", "--bind=127.0.0.1", "--broker-port=0", "--pipe-port=0", "--public-port=443")
	for _, endpoint := range newTicket(t, asGameServer(serve, apiKey), "alice").Relay.Endpoints {
		if !strings.Contains(endpoint.URL, "//127.0.0.1:443") {
			t.Errorf("a ticket names %s", endpoint.URL)
		}
	}
}
