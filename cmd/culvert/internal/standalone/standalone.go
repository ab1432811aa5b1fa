// Package standalone runs one broker and its one relay in one process.
package standalone

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/domain"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/web/monitor"
	"github.com/culvert/culvert/relay"
)

// Config sets up the pair. New joins the two, so the relay needs no broker URL, pin or secret.
type Config struct {
	// Broker may lack its signing keys and relay secrets, which are then made.
	Broker broker.Config
	// Relay's region is "local" when empty. Its public host and the broker's public URL default to each other.
	Relay relay.Config
	// DataDir keeps the matches, and the secrets that are made. When it is empty they last as long as the process,
	// unless UseStateDir keeps them in the user's state directory.
	DataDir     string
	UseStateDir bool
}

// Server is a broker and its relay.
type Server struct {
	Broker *broker.Broker
	Relay  *relay.Relay
	// DataDir is where the matches and the secrets that were made are kept, if anywhere.
	DataDir string

	first broker.Config // as the broker started, with the secrets that were made
}

// New binds the ports of both. Follow it with [Server.Run] or [Server.Close].
func New(config Config) (*Server, error) {
	if err := config.fillSecrets(); err != nil {
		return nil, err
	}
	if err := config.fillPublicHost(); err != nil {
		return nil, err
	}
	config.Broker.SoleRelay, config.Broker.DataDir = true, config.DataDir
	if config.Broker.Domain.DataDir = config.DataDir; config.Broker.Domain.Name != "" {
		config.Broker.PublicPort = cmp.Or(config.Relay.PublicPort, config.Relay.PipePort) // the relay serves the broker there too
	}
	b, err := broker.New(config.Broker)
	if err != nil {
		return nil, err
	}
	config.Relay.LocalBroker = b
	config.Relay.RelaySecret = config.Broker.RelaySecrets[0]
	config.Relay.Region = cmp.Or(config.Relay.Region, "local")
	r, err := relay.New(config.Relay)
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return &Server{Broker: b, Relay: r, DataDir: config.DataDir, first: config.Broker}, nil
}

// fillSecrets also settles the data directory.
func (c *Config) fillSecrets() (err error) {
	if len(c.Broker.RelaySecrets) == 0 && c.Relay.RelaySecret != "" {
		c.Broker.RelaySecrets = []string{c.Relay.RelaySecret}
	}
	if len(c.Broker.SigningKeys) > 0 && len(c.Broker.RelaySecrets) > 0 {
		if c.DataDir == "" && c.UseStateDir {
			c.DataDir, _, err = defaultDir()
		}
		return err
	}
	kept := newSecrets()
	if c.DataDir != "" {
		kept, err = keepSecrets(c.DataDir, kept)
	} else if c.UseStateDir {
		kept, c.DataDir, err = keepDefaultSecrets(kept, cmp.Or(c.Broker.Logger, slog.Default()))
	}
	if err != nil {
		return err
	}
	if len(c.Broker.SigningKeys) == 0 {
		c.Broker.SigningKeys = []ed25519.PrivateKey{kept.signingKey}
	}
	if len(c.Broker.RelaySecrets) == 0 {
		c.Broker.RelaySecrets = []string{kept.relaySecret}
	}
	return nil
}

// fillPublicHost gives both halves one name. A game server on this machine may call the broker on loopback, and
// its tickets must still work for players elsewhere.
func (c *Config) fillPublicHost() error {
	host := cmp.Or(c.Relay.PublicHost, c.Broker.PublicHost)
	if host == "" && c.Broker.PublicURL != "" {
		public, err := brokerclient.ParseURL(c.Broker.PublicURL)
		if err != nil {
			return fmt.Errorf("public URL: %w", err)
		}
		host = public.Hostname()
	}
	if host == "" {
		host = PinnedHost(c.Broker.Domain.Name, c.Relay.Bind)
	}
	host, err := netaddr.PublicHost(host, c.Relay.Bind, cmp.Or(c.Relay.Logger, slog.Default()))
	c.Relay.PublicHost, c.Broker.PublicHost = host, cmp.Or(c.Broker.PublicHost, host)
	return err
}

// Ready is closed once tickets can be issued. It stays open if Run ends before that.
func (s *Server) Ready() <-chan struct{} { return s.Relay.Registered() }

// Monitor serves the metrics and the health of both halves.
func (s *Server) Monitor() http.Handler { return monitor.Join(s.Broker.Monitor(), s.Relay.Monitor()) }

// Rekey is [broker.Broker.Rekey] for both halves. Secrets that New made stay, where the config has none.
func (s *Server) Rekey(config broker.Config) error {
	if len(config.SigningKeys) == 0 {
		config.SigningKeys = s.first.SigningKeys
	}
	if len(config.RelaySecrets) == 0 {
		config.RelaySecrets = s.first.RelaySecrets
	}
	if err := s.Broker.Rekey(config); err != nil {
		return err
	}
	return s.Relay.Rekey(config.RelaySecrets[0])
}

// Run serves until ctx ends, the relay shuts down or either half fails.
func (s *Server) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer stop()
		return s.Relay.Run(ctx)
	})
	group.Go(func() error {
		// Early callers wait in the listen queue, so that none is told there is no relay.
		select {
		case <-s.Ready():
			return s.Broker.Run(ctx)
		case <-ctx.Done():
			return s.Broker.Close()
		}
	})
	return group.Wait()
}

// Close frees the ports of a server that will not be run.
func (s *Server) Close() error { return errors.Join(s.Broker.Close(), s.Relay.Close()) }

// PinnedHost is the default public host of a server with a domain, for the time when that has no certificate. An address
// works even if the domain leads elsewhere, but behind a NAT only the domain can. It is empty for the address.
func PinnedHost(domainName, bind string) string {
	name, err := domain.CheckName(domainName)
	if own := netaddr.Listening(netaddr.BareHost(bind)); err != nil || trust.IsLoopback(bind) || len(own) > 0 && netaddr.ScopeOf(own[0]) == netaddr.Global {
		return ""
	}
	return name
}

// DataDir returns the one given, or else the default.
func DataDir(given string) (dir string, err error) {
	if dir = given; dir == "" {
		dir, _, err = defaultDir()
	}
	return dir, err
}
