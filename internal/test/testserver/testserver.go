// Package testserver runs a broker and its one relay inside a test, joined as "culvert serve" joins them.
package testserver

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/relay"
)

// Server is a broker and its relay.
type Server struct {
	Broker *broker.Broker
	Relay  *relay.Relay
}

// New binds the ports of both. It makes the signing key and the relay secret if the broker has none.
func New(brokerConfig broker.Config, relayConfig relay.Config) (*Server, error) {
	if len(brokerConfig.SigningKeys) == 0 {
		brokerConfig.SigningKeys = []ed25519.PrivateKey{token.GenerateKey()}
	}
	if len(brokerConfig.RelaySecrets) == 0 {
		brokerConfig.RelaySecrets = []string{rand.Text()}
	}
	brokerConfig.SoleRelay, brokerConfig.PublicHost = true, cmp.Or(relayConfig.PublicHost, relayConfig.Bind)
	b, err := broker.New(brokerConfig)
	if err != nil {
		return nil, err
	}
	relayConfig.LocalBroker, relayConfig.RelaySecret = b, brokerConfig.RelaySecrets[0]
	relayConfig.Region = cmp.Or(relayConfig.Region, "local")
	r, err := relay.New(relayConfig)
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return &Server{b, r}, nil
}

// Run serves until ctx ends. Callers of the broker wait until the relay has registered.
func (s *Server) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Relay.Run(ctx) })
	select {
	case <-s.Relay.Registered():
	case <-ctx.Done():
	}
	group.Go(func() error { return s.Broker.Run(ctx) })
	return group.Wait()
}
