// Package broker issues tickets, places each match on a relay, and keeps track of the relays.
// No traffic passes through it, so players who have joined do not notice when it is away.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/broker/internal/store/diskstore"
	"github.com/culvert/culvert/broker/internal/store/redisstore"
	"github.com/culvert/culvert/internal/control/domain"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/regions"
)

// Broker is an HTTP server for the broker API.
type Broker struct {
	log        *slog.Logger
	logFailure rate.Sometimes
	fleet      *fleet
	keys       atomic.Pointer[keyring]
	routes     *http.ServeMux
	metrics    metrics
	quotas     *quotas
	webhooks   *webhooks
	onEvent    func(api.Event)
	watchTime  time.Duration
	stop       context.CancelFunc // ends the fleet's lifetime

	// Each kind of caller without a key has a limit of its own, so that none can use up another's.
	strangers, renewers, lookups, checkers, guessers *addressLimit
	publicRoomList                                   bool

	served    http.Handler
	listener  net.Listener
	server    httpserve.Config
	localURL  string
	publicURL string // empty when each request names the broker
	// ownHosts are the addresses that the broker listens on, best first. Only a pin makes those usable: a
	// certificate is for a name, and plain HTTP may be meant for a proxy.
	ownHosts []string
	pin      string

	// These are for a broker with a domain.
	domain    *domain.Manager
	domainURL string
	own       tls.Certificate
}

// New checks the configuration and binds the port. Follow it with [Broker.Run] or [Broker.Close].
func New(config Config) (*Broker, error) {
	log := cmp.Or(config.Logger, slog.Default())
	b := &Broker{log: log, logFailure: rate.Sometimes{Interval: time.Second}, publicRoomList: config.PublicRoomList}
	if err := b.Rekey(config); err != nil {
		return nil, err
	}
	b.webhooks, b.onEvent = newWebhooks(config.Network, log), config.OnEvent
	limits := config.Limits.withDefaults()
	b.metrics = newMetrics()
	b.quotas = newQuotas(limits, b.metrics)
	b.limitAddresses(limits.AddressLimitScale, config.TrustedProxies)
	state, err := openStore(config, log)
	if err != nil {
		return nil, err
	}
	b.fleet = &fleet{
		store: state, log: log, refused: b.metrics.refusals.Count, soleRelay: config.SoleRelay,
		prober: regions.Prober{Network: config.Network},
	}
	b.fleet.lifetime, b.stop = context.WithCancel(context.Background())
	b.watchTime = min(heartbeat.WatchTime, cmp.Or(config.HTTPLimits.Timeout, heartbeat.WatchTime))
	b.routes = b.newRoutes()
	if b.served = b; config.Middleware != nil {
		b.served = config.Middleware(b)
	}
	if err := b.listen(config); err != nil {
		return nil, errors.Join(err, state.Close())
	}
	return b, nil
}

func openStore(config Config, log *slog.Logger) (store.Store, error) {
	if config.RedisURL == "" && config.DataDir != "" {
		return diskstore.Open(config.DataDir, forgetAfter)
	} else if config.RedisURL == "" {
		return store.NewMemory(), nil
	}
	return redisstore.Open(redisstore.Config{
		URL: config.RedisURL, Password: config.RedisPassword, SentinelPassword: config.SentinelPassword, Logger: log,
	})
}

func (b *Broker) listen(config Config) error {
	bind := netaddr.BareHost(config.Bind)
	publicHost, err := netaddr.ParseHost(config.PublicHost)
	if err != nil {
		return err
	}
	tlsConfig, pin, err := b.serverTLS(config, bind)
	if err != nil {
		return err
	}
	b.listener, err = cmp.Or(config.Network, transport.System).Listen(net.JoinHostPort(bind, strconv.Itoa(config.Port)))
	if err != nil {
		return fmt.Errorf("bind the broker's port: %w", err)
	}
	scheme := "http://"
	if tlsConfig != nil {
		scheme, b.pin = "https://", pin
	}
	b.server = httpserve.Config{
		Limits: httpserve.Limits(config.HTTPLimits), TLS: tlsConfig, TrustedProxies: config.TrustedProxies,
		Refused: b.metrics.refusals.Count, Logger: b.log,
	}
	_, port, _ := net.SplitHostPort(b.listener.Addr().String())
	b.localURL = scheme + netaddr.LocalHost(bind, b.listener.Addr())
	b.publicURL = strings.TrimRight(config.PublicURL, "/")
	if config.PublicPort != 0 {
		port = strconv.Itoa(config.PublicPort)
	}
	if b.domain != nil {
		b.domainURL = urlAtDomain(b.domain.Name(), port, b.publicURL)
	}
	if b.publicURL == "" && publicHost != "" {
		b.publicURL = scheme + net.JoinHostPort(publicHost, port)
	}
	if b.pin != "" {
		b.ownHosts = netaddr.Listening(bind)
	}
	return nil
}

// serverTLS returns nil for plain HTTP, and a pin only for the broker's own key.
func (b *Broker) serverTLS(config Config, bind string) (_ *tls.Config, pin string, _ error) {
	switch {
	case config.TLSCert != "":
		secure, err := trust.LoadFiles(config.TLSCert, config.TLSKey, b.log)
		return secure, "", err
	case config.Domain.Name == "" && (config.Plaintext || trust.IsLoopback(bind)):
		return nil, "", nil
	}
	// Deriving the key keeps the pin the same across restarts and brokers, with nothing more to store.
	identity := config.IdentityKey
	if identity == nil && len(config.SigningKeys) > 1 {
		return nil, "", errors.New("the broker's pin would change with the order of its signing keys: " +
			"give the key that it has had so far as --identity-key too")
	} else if identity == nil {
		identity = config.SigningKeys[0]
	}
	seed := token.IdentitySeed(identity)
	certificate, pin, err := trust.BrokerIdentity(seed)
	if err != nil {
		return nil, "", err
	}
	if config.Domain.Name != "" {
		secure, err := b.useDomain(config, seed, certificate)
		return secure, pin, err
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, pin, nil
}

// URL is the broker's public URL if it has one, and otherwise the URL at which its own machine reaches it.
func (b *Broker) URL() string { return cmp.Or(b.domainURL, b.publicURL, b.localURL) }

// Pin is what clients recognise the broker's own key by. It is empty with TLSCert, and with plain HTTP.
func (b *Broker) Pin() string { return b.pin }

// Run serves until ctx ends, and then returns nil. It can be called once.
func (b *Broker) Run(ctx context.Context) error {
	b.log.Info("broker listening", "address", b.listener.Addr().String(), "url", b.URL(), "pin", b.pin)
	// Requests end with the fleet's lifetime and not before it, so a stopping broker does not blame their relays.
	defer context.AfterFunc(ctx, b.stop)()
	ctx = b.fleet.lifetime
	var background sync.WaitGroup
	background.Go(func() { b.fleet.watchStore(ctx) })
	background.Go(func() { b.domain.Run(ctx) })
	background.Go(func() { b.fleet.store.Listen(ctx, b.fleet.wake) })
	background.Go(func() { b.serveJournals(ctx) })
	background.Go(func() { b.metrics.refusals.Report(ctx, b.log) })
	defer func() {
		b.stop()
		background.Wait()
		_ = b.fleet.store.Close() // it holds nothing unwritten
	}()
	if err := httpserve.Run(ctx, b.listener, b.served, b.server); err != nil {
		return fmt.Errorf("serve the broker API: %w", err)
	}
	return nil
}

// Close frees the port of a broker that will not be run.
func (b *Broker) Close() error { return errors.Join(b.listener.Close(), b.fleet.store.Close()) }
