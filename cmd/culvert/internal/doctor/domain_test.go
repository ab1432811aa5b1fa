package doctor

import (
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/control/domain/domaintest"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/relay"
)

func TestAFirstCertificateInTheMiddleOfTheChecksFailsNone(t *testing.T) {
	t.Parallel()
	for name, host := range map[string]string{"on its own address": "127.0.0.1", "behind a NAT": "localhost"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var arrive func()
			var once sync.Once
			// The doctor has drawn its tickets when it asks for the first two players' together.
			b := startBroker(t, broker.Config{Middleware: func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path == "/v1/tokens" {
						body := string(must(io.ReadAll(r.Body)))
						if r.Body = io.NopCloser(strings.NewReader(body)); strings.Contains(body, "sender-") {
							once.Do(func() { arrive(); time.Sleep(3 * heartbeat.Interval / 2) })
						}
					}
					next.ServeHTTP(w, r)
				})
			}})
			config, relayConfig := Config{BrokerURL: b.URL(), APIKey: apiKey, AdminToken: adminToken}, relay.Config{ID: "eu1", PublicHost: host}
			relayConfig.LocalBroker, config.RootCAs, arrive = domaintest.Certify(t, b)
			startRelay(t, b, relayConfig)
			report := examine(t, config)
			report.expectFailures(0)
			report.expect(Passed, eu1, "websocket", host)
			report.expect(Passed, eu1, "sealed")
		})
	}
}

func TestADomainThatHasNoCertificateYetPassesOnItsPins(t *testing.T) {
	t.Parallel()
	b := startBroker(t, broker.Config{})
	relayConfig := relay.Config{ID: "eu1", PublicHost: "localhost"}
	relayConfig.LocalBroker, _, _ = domaintest.Certify(t, b)
	startRelay(t, b, relayConfig)
	report := examine(t, Config{BrokerURL: b.URL(), APIKey: apiKey, AdminToken: adminToken})
	report.expectFailures(0)
	report.expect(Passed, eu1, "certificate", "localhost", "matches its pin")
}

// lines passes on what is logged, for as long as there is room.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestAFailedRenewalIsAWarningWhileTheCertificateLasts(t *testing.T) {
	t.Parallel()
	authority := httptest.NewUnstartedServer(nil) // nobody trusts its certificate, so every order fails
	authority.Config.ErrorLog = log.New(io.Discard, "", 0)
	authority.StartTLS()
	t.Cleanup(authority.Close)
	identity, logged := token.GenerateKey(), make(lines, 100)
	stored := domaintest.New(t, authority.URL, token.IdentitySeed(identity), 20*24*time.Hour)
	stored.Store()
	b := startBroker(t, broker.Config{Domain: stored.Config, IdentityKey: identity, Logger: slog.New(slog.NewTextHandler(logged, nil))})
	startRelay(t, b, relay.Config{ID: "eu1"})
	for line, patience := "", time.After(time.Minute); !strings.Contains(line, "no certificate was obtained"); {
		select {
		case line = <-logged:
		case <-patience:
			t.Fatal("no renewal failed")
		}
	}
	report := examine(t, Config{BrokerURL: b.URL(), APIKey: apiKey, AdminToken: adminToken, RootCAs: stored.Roots})
	report.expectFailures(0)
	for _, subject := range []string{"broker", eu1} {
		report.expect(Warned, subject, "certificate", "should have been renewed", "the server's log names the cause")
	}
}
