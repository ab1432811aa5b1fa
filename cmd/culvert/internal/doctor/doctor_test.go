package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/relay"
)

const eu1 = "relay eu1"

func TestHealthyFleetPassesOnEveryRelayAndLeavesNoMatch(t *testing.T) {
	t.Parallel()
	var placed, ended atomic.Int32
	b := startBroker(t, broker.Config{Middleware: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/v1/tokens" {
				placed.Add(1)
			} else if r.Method == http.MethodDelete {
				ended.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	}})
	addresses := map[string]string{
		eu1:         startRelay(t, b, relay.Config{ID: "eu1"}),
		"relay eu2": startRelay(t, b, relay.Config{ID: "eu2", Plaintext: true}),
	}
	report := examine(t, Config{BrokerURL: b.URL(), APIKey: apiKey, AdminToken: adminToken})
	report.expectFailures(0)
	report.expect(Passed, "broker", "renewal", b.URL())
	for subject, address := range addresses {
		for _, check := range []string{"udp", "tcp", "packet size", "certificate", "quic", "websocket", "webtransport", "sealed"} {
			report.expect(Passed, subject, check, address)
		}
		report.expect(Passed, subject, "clock")
	}
	if skipped := report.Count(Skipped); skipped != 1 {
		t.Errorf("%d checks were skipped, want only that of rooms", skipped)
	}
	const requestsForMessages = 2 * 4 // these reuse a match
	if want := placed.Load() - requestsForMessages; ended.Load() != want {
		t.Errorf("%d matches were ended, want %d", ended.Load(), want)
	}
}

func TestWithoutSecretsItSaysWhatWasNotChecked(t *testing.T) {
	t.Parallel()
	config, address := deploy(t, relay.Config{})
	config.APIKey = ""
	report := examine(t, config)
	report.expectFailures(0)
	report.expect(Passed, "relay "+address, "certificate", address+"/udp", "pin")
	report.expect(Skipped, "fleet", "other relays", "CULVERT_ADMIN_TOKEN")
	report.expect(Skipped, "fleet", "messages", "CULVERT_API_KEY")
}

func TestAdminTokenAloneFindsRelaysByTheirIDs(t *testing.T) {
	t.Parallel()
	b := startBroker(t, broker.Config{})
	addresses := []string{startRelay(t, b, relay.Config{Plaintext: true}), startRelay(t, b, relay.Config{Plaintext: true})}
	report := examine(t, Config{BrokerURL: b.URL(), AdminToken: adminToken})
	report.expectFailures(0)
	for _, address := range addresses {
		report.expect(Passed, "relay "+address, "udp")
		report.expect(Passed, "relay "+address, "tcp")
		report.expect(Skipped, "relay "+address, "certificate")
	}
}

func TestBrokerFaults(t *testing.T) {
	t.Parallel()
	b := startBroker(t, broker.Config{})
	certificate, pin, _ := trust.BrokerIdentity([]byte("a seed of sixteen bytes or more"))
	secure := httptest.NewUnstartedServer(b)
	secure.TLS, secure.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	address := secure.Listener.Addr().String()

	down := faultyPath{divert: map[string]string{address: ""}}
	examine(t, Config{BrokerURL: secure.URL, Network: down, Timeout: time.Millisecond}).
		expect(Failed, "broker", "reach", address+"/tcp", "no answer", "broker runs")
	examine(t, Config{BrokerURL: secure.URL, BrokerPin: strings.Repeat("0", 64)}).
		expect(Failed, "broker", "certificate", address, "not the pinned", "--broker-pin")
	examine(t, Config{BrokerURL: secure.URL}).expect(Failed, "broker", "certificate", address, "--broker-pin")
	examine(t, Config{BrokerURL: "http://" + address}).expect(Failed, "broker", "reach", "use https://")
	examine(t, Config{BrokerURL: strings.Replace(b.URL(), "http", "https", 1)}).expect(Failed, "broker", "reach", "use http://")

	empty := examine(t, Config{BrokerURL: secure.URL, BrokerPin: pin})
	empty.expect(Passed, "broker", "certificate", "pin")
	empty.expect(Failed, "broker", "regions", "culvert relay")
}

func TestWrongSecretsFailAndTheRestIsStillChecked(t *testing.T) {
	t.Parallel()
	config, address := deploy(t, relay.Config{})
	config.APIKey, config.AdminToken = "wrong", "wrong"
	report := examine(t, config)
	report.expectFailures(2)
	report.expect(Failed, "broker", "api key", "CULVERT_API_KEYS")
	report.expect(Failed, "broker", "admin token", "CULVERT_ADMIN_TOKEN")
	report.expect(Passed, "relay "+address, "udp")
}

func TestWrongRenewalURL(t *testing.T) {
	t.Parallel()
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	b := startBroker(t, broker.Config{PublicURL: stranger.URL})
	startRelay(t, b, relay.Config{})
	direct := httptest.NewServer(b)
	defer direct.Close()
	examine(t, Config{BrokerURL: direct.URL, APIKey: apiKey}).expect(Failed, "broker", "renewal", stranger.URL, "--public-url")
}

func TestRenewalNeedsACertificateThatPlayersTrust(t *testing.T) {
	t.Parallel()
	files, _ := withCertificate(t, "127.0.0.1", time.Hour)
	b := startBroker(t, broker.Config{PublicHost: "127.0.0.1", TLSCert: files.TLSCert, TLSKey: files.TLSKey})
	startRelay(t, b, relay.Config{})
	direct := httptest.NewServer(b)
	defer direct.Close()
	examine(t, Config{BrokerURL: direct.URL, APIKey: apiKey}).expect(Failed, "broker", "renewal", b.URL(), "full chain")
}

func TestClockSkewByDateHeaders(t *testing.T) {
	t.Parallel()
	b := startBroker(t, broker.Config{Middleware: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
			next.ServeHTTP(w, r)
		})
	}})
	address := startRelay(t, b, relay.Config{})
	report := examine(t, Config{BrokerURL: b.URL()})
	report.expect(Warned, "broker", "clock", "ahead of this machine's")
	report.expect(Failed, "relay "+address, "clock", "behind the broker's", address, "NTP")

	// Heartbeats show the true times.
	examine(t, Config{BrokerURL: b.URL(), AdminToken: adminToken}).expect(Passed, "relay "+address, "clock")
}

func TestClockSkewByHeartbeat(t *testing.T) {
	t.Parallel()
	for ahead, want := range map[time.Duration]Verdict{
		-31 * time.Second: Failed, 31 * time.Second: Failed, 29 * time.Second: Warned, 2 * time.Second: Passed,
	} {
		var c chart
		heard := time.Now()
		status := &api.RelayStatus{HeardAt: heard, Usage: api.RelayUsage{At: heard.Add(ahead)}}
		new(examination).checkRelayClock(&c, &target{status: status}, clockReading{})
		examined{t, c.findings}.expect(want, "", "clock", ahead.Abs().String())
	}
}

func TestUDPFaults(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		path         faultyPath
		check, words string
	}{
		"blocked":          {faultyPath{}, "udp", "firewall"},
		"large going out":  {faultyPath{maxOut: 1050, maxIn: anySize}, "packet size", "packets of 1000 bytes"},
		"large going back": {faultyPath{maxOut: anySize, maxIn: 1050}, "packet size", "does not come back"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, address := deploy(t, relay.Config{})
			config.Network, config.Timeout = test.path, brief
			report := examine(t, config)
			report.expectFailures(1)
			report.expect(Failed, eu1, test.check, address+"/udp", test.words)
			report.expect(Skipped, eu1, "quic")
			report.expect(Passed, eu1, "websocket")
		})
	}
}

func TestTCPBlocked(t *testing.T) {
	t.Parallel()
	config, address := deploy(t, relay.Config{})
	config.Network, config.Timeout = faultyPath{anySize, anySize, map[string]string{address: ""}}, brief
	report := examine(t, config)
	report.expectFailures(1)
	report.expect(Failed, eu1, "tcp", address+"/tcp", "firewall")
	report.expect(Skipped, eu1, "websocket")
	report.expect(Passed, eu1, "quic")
}

func TestWrongAdvertisedAddress(t *testing.T) {
	t.Parallel()
	config, address := deploy(t, relay.Config{PublicHost: "127.0.0.2"})
	config.Timeout = brief
	report := examine(t, config)
	report.expect(Failed, eu1, "udp", address, "--public-host")
	report.expect(Failed, eu1, "tcp", address, "--public-host")
}

func TestPortForwardedToAnotherRelay(t *testing.T) {
	t.Parallel()
	for plaintext, check := range map[bool]string{false: "certificate", true: "websocket"} {
		config, address := deploy(t, relay.Config{Plaintext: plaintext})
		_, other := deploy(t, relay.Config{Plaintext: plaintext})
		config.Network = faultyPath{anySize, anySize, map[string]string{address: other}}
		report := examine(t, config)
		report.expectFailures(1)
		report.expect(Failed, eu1, check, address)
	}
}

func TestCertificates(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	for _, test := range []struct {
		host      string
		expiresIn time.Duration
		trusted   bool
		want      Verdict
		words     string
	}{
		{"127.0.0.1", 60 * day, true, Passed, "trusted until"},
		{"127.0.0.1", 2 * day, true, Warned, "renew"},
		{"127.0.0.1", -day, true, Failed, "renew"},
		{"127.0.0.9", 60 * day, true, Failed, "a certificate for 127.0.0.1"},
		{"127.0.0.1", 60 * day, false, Failed, "full chain"},
	} {
		relayConfig, roots := withCertificate(t, test.host, test.expiresIn)
		config, address := deploy(t, relayConfig)
		if config.APIKey, config.RootCAs = "", roots; !test.trusted {
			_, config.RootCAs = withCertificate(t, test.host, test.expiresIn)
		}
		report := examine(t, config)
		report.expect(test.want, "relay "+address, "certificate", address+"/udp", test.words)
		report.expect(test.want, "relay "+address, "certificate", address+"/tcp", test.words)
	}
}

func TestAddressesAreJudgedByWhoCanDialThem(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]Verdict{
		"203.0.113.7": Passed, "172.17.0.2": Warned, "100.64.0.1": Warned, "127.0.0.1": Failed, "0.0.0.0": Failed, "fe80::1": Failed,
	} {
		var c chart
		if usable := judgeAddress(&c, address, netip.MustParseAddr(address), false); usable == (want == Failed) {
			t.Errorf("%s is usable: %t", address, usable)
		}
		examined{t, c.findings}.expect(want, "", "address", address)
	}
}

func TestAnInterruptIsNoDiagnosis(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	report, err := Examine(ctx, Config{BrokerURL: startBroker(t, broker.Config{}).URL()})
	if report != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v and %v", report, err)
	}
}

func TestPrintEscapesTextFromTheNetwork(t *testing.T) {
	t.Parallel()
	const forged = "\x1b[2J\nok"
	out := Report{{Failed, forged, forged, forged, forged}}
	if strings.Count(out.String(), `\x1b[2J\nok`) != 4 {
		t.Errorf("printed %q", out.String())
	}
}
