// Package broker issues tickets, places each match on a relay, and keeps track of the relays.
// No traffic passes through it, so players who have joined do not notice when it is away.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/heartbeat"
	"github.com/culvert/culvert/internal/hostaddr"
	"github.com/culvert/culvert/internal/httpserve"
	"github.com/culvert/culvert/internal/token"
	"github.com/culvert/culvert/internal/trust"
	"github.com/culvert/culvert/pipe/transport"
)

// shortSecret is the length under which a relay secret could be guessed from a player's renewal secret.
const shortSecret = 16

// Broker is an HTTP server for the broker API.
type Broker struct {
	log      *slog.Logger
	fleet    *fleet
	signer   *token.Signer
	renewals *token.Renewals
	apps     map[digest]string
	relays   map[digest]bool
	routes   *http.ServeMux

	listener  net.Listener
	localURL  string
	publicURL string // empty when each request names the broker
	pin       string
}

// New checks the configuration and binds the port. Follow it with [Broker.Run] or [Broker.Close].
func New(config Config) (*Broker, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	log := cmp.Or(config.Logger, slog.Default())
	b := &Broker{
		log:      log,
		fleet:    &fleet{store: store.NewMemory(), log: log},
		signer:   token.NewSigner(config.SigningKeys),
		renewals: token.NewRenewals(config.RelaySecrets...),
		apps:     map[digest]string{},
		relays:   map[digest]bool{},
	}
	b.routes = b.newRoutes()
	if !config.SoleRelay {
		b.fleet.rebuilt = time.Now().Add(rebuildTime)
	}
	for _, key := range config.APIKeys {
		b.apps[digestOf(key.Key)] = key.App
	}
	for _, secret := range config.RelaySecrets {
		b.relays[digestOf(heartbeat.Credential(secret))] = true
		if len(secret) < shortSecret {
			log.Warn("the relay secret is short enough to guess: use 32 random characters")
		}
	}
	if err := b.listen(config); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Broker) listen(config Config) error {
	bind := hostaddr.Bare(config.Bind)
	publicHost, err := hostaddr.Parse(config.PublicHost)
	if err != nil {
		return err
	}
	tlsConfig, pin, err := serverTLS(config, bind)
	if err != nil {
		return err
	}
	network := config.Network
	if network == nil {
		network = transport.System
	}
	b.listener, err = network.Listen(net.JoinHostPort(bind, strconv.Itoa(config.Port)))
	if err != nil {
		return fmt.Errorf("bind the broker's port: %w", err)
	}
	scheme := "http://"
	if tlsConfig != nil {
		scheme, b.pin, b.listener = "https://", pin, tls.NewListener(b.listener, tlsConfig)
	}
	_, port, _ := net.SplitHostPort(b.listener.Addr().String())
	b.localURL = scheme + hostaddr.Local(bind, b.listener.Addr())
	b.publicURL = strings.TrimRight(config.PublicURL, "/")
	if b.publicURL == "" && publicHost != "" {
		b.publicURL = scheme + net.JoinHostPort(publicHost, port)
	}
	return nil
}

// serverTLS returns nil for plain HTTP, and a pin only for the broker's own key.
func serverTLS(config Config, bind string) (_ *tls.Config, pin string, _ error) {
	switch {
	case config.TLSCert != "":
		files, err := trust.LoadFiles(config.TLSCert, config.TLSKey)
		if err != nil {
			return nil, "", err
		}
		return &tls.Config{GetCertificate: files.GetCertificate}, "", nil
	case config.Plaintext || trust.IsLoopback(bind):
		return nil, "", nil
	}
	// Deriving the key keeps the pin the same across restarts and brokers, with nothing more to store.
	seed := token.Derive(config.SigningKeys[0].Seed(), "broker identity")
	certificate, pin, err := trust.BrokerIdentity(seed[:])
	if err != nil {
		return nil, "", err
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, pin, nil
}

// URL is the broker's public URL if it has one, and otherwise the URL at which its own machine reaches it.
func (b *Broker) URL() string { return cmp.Or(b.publicURL, b.localURL) }

// Pin is what clients recognise the broker's own key by. It is empty with a certificate, and with plain HTTP.
func (b *Broker) Pin() string { return b.pin }

// Run serves until ctx ends, and then returns nil. It can be called once.
func (b *Broker) Run(ctx context.Context) error {
	b.log.Info("broker listening", "address", b.listener.Addr().String(), "url", b.URL(), "pin", b.pin)
	if err := httpserve.Run(ctx, b.listener, b, b.log); err != nil {
		return fmt.Errorf("serve the broker API: %w", err)
	}
	return nil
}

// Close frees the port of a broker that will not be run.
func (b *Broker) Close() error { return b.listener.Close() }
