// Package relay is the node that carries players' traffic. It checks tokens by itself, and tells a broker by
// heartbeat what it holds.
package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/brokerclient"
	"github.com/culvert/culvert/internal/heartbeat"
	"github.com/culvert/culvert/internal/hub"
	"github.com/culvert/culvert/internal/token"
	"github.com/culvert/culvert/pipe/transport"
)

// Relay is one run of a relay. Its fields are fixed once New returns.
type Relay struct {
	log       *slog.Logger
	identity  api.Relay
	hashes    func() []string
	listeners []transport.Listener
	verifier  *token.Verifier
	hub       *hub.Hub
	broker    *brokerclient.Client
	heartbeat *heartbeat.Loop
}

// New checks the configuration and binds the ports. Follow it with [Relay.Run] or [Relay.Close].
func New(config Config) (*Relay, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	broker, err := brokerClient(config)
	if err != nil {
		return nil, err
	}
	r := &Relay{
		log:      cmp.Or(config.Logger, slog.Default()),
		identity: api.Relay{Run: rand.Text(), Region: strings.ToLower(cmp.Or(config.Region, "default"))},
		broker:   broker,
	}
	if err := r.listen(config); err != nil {
		return nil, err
	}
	r.log = r.log.With("relay", r.identity.ID)
	r.verifier = token.NewVerifier(r.identity.Run, config.RelaySecret)
	r.hub = hub.New(hub.Config{Verify: r.verifier.Verify})
	r.heartbeat = heartbeat.NewLoop(reporter{r}, broker, config.RelaySecret, r.log)
	return r, nil
}

func brokerClient(config Config) (*brokerclient.Client, error) {
	if config.LocalBroker != nil {
		return brokerclient.Local(config.LocalBroker), nil
	}
	return brokerclient.New(brokerclient.Config{
		URL:            config.BrokerURL,
		Pin:            config.BrokerPin,
		RootCAs:        config.BrokerRootCAs,
		AllowPlaintext: config.AllowPlaintext,
		Network:        config.Network,
	})
}

// Info describes the relay as a ticket issued now would.
func (r *Relay) Info() api.Relay {
	info := r.identity
	info.Endpoints, info.CertificateHashes = slices.Clone(info.Endpoints), r.hashes()
	return info
}

// Registered is closed once a broker can place matches on the relay. It stays open if Run ends before that.
func (r *Relay) Registered() <-chan struct{} { return r.heartbeat.Registered() }

// Connections returns how many connections the relay holds.
func (r *Relay) Connections() int { return r.hub.Connections() }

// Run serves until ctx ends, tells the broker and then the players, and returns nil. It waits for a broker that
// is away, but fails if the relay secret or the broker's pin is wrong from the start. It can be called once.
func (r *Relay) Run(ctx context.Context) error {
	r.log.Info("relay listening", "run", r.identity.Run, "region", r.identity.Region, "endpoints", r.identity.Endpoints)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	players := newConnections(r.hub, r.log)
	var acceptors errgroup.Group
	for _, listener := range r.listeners {
		acceptors.Go(func() error {
			defer stop() // a relay that has lost a listener should be restarted, not advertised
			return players.acceptFrom(listener)
		})
	}

	// The broker hears first, so that players who are told to go are not sent straight back.
	err := r.heartbeat.Run(ctx)
	players.shutDown()
	if closeErr := r.Close(); closeErr != nil {
		r.log.Debug("a listener did not close cleanly", "error", closeErr)
	}
	if acceptErr := acceptors.Wait(); acceptErr != nil {
		return fmt.Errorf("accept connections: %w", acceptErr)
	}
	r.log.Info("relay stopped")
	return err
}

// Close frees the ports of a relay that will not be run.
func (r *Relay) Close() error {
	r.broker.Close()
	return closeAll(r.listeners)
}
