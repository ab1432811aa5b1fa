package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/domain"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay/internal/roompipes"
	"github.com/culvert/culvert/relay/internal/sealedport"
)

// pipeServer is the half of a relay that needs a broker.
type pipeServer struct {
	log         *slog.Logger
	limiters    limiters
	identity    api.Relay
	hashes      func() []string
	listeners   []transport.Listener
	sealed      *sealedport.Port // nil if no transport has a UDP port
	verifier    *token.Verifier
	hub         *hub.Hub
	players     *connections
	roomMatches *roompipes.Matches
	broker      *brokerclient.Client
	heartbeat   *heartbeat.Loop
	publicHost  string
	publicPort  int

	// These are for a relay with a domain. The routes are set before the channel closes.
	domain    *domain.Manager
	shared    http.Handler
	sharedSet chan struct{}
}

func newPipeServer(config Config, limiters limiters, node heartbeat.Node) (*pipeServer, error) {
	broker, err := brokerClient(config)
	if err != nil {
		return nil, err
	}
	s := &pipeServer{
		log:      config.Logger,
		identity: api.Relay{Run: rand.Text(), Region: strings.ToLower(cmp.Or(config.Region, "default"))},
		broker:   broker,
		limiters: limiters,
		domain:   config.domain, sharedSet: make(chan struct{}),
	}
	if err := s.listen(config); err != nil {
		return nil, err
	}
	s.log = s.log.With("relay", s.identity.ID)
	s.verifier = token.NewVerifier(s.identity.Run, config.RelaySecret)
	s.hub = hub.New(hub.Config{
		Verify:          s.verifier.Verify,
		VerifySignature: func(pass grant.Pass, join frame.Join) *pipe.Error { return s.roomMatches.VerifySignature(pass, join) },
		Void:            func(g grant.Grant) *pipe.Error { return s.roomMatches.Refusal(g) },

		DirectMembers: cmp.Or(config.DirectMembers, DefaultDirectMembers),
		LogActivity:   true,
		Hold:          config.Hold,
		Limits:        limiters.hub(),
	})
	s.players = newConnections(s.hub, newAdmission(limiters), limiters.turns, s.log)
	s.players.sealed, s.players.keysMayCross = s.sealed, s.keysMayCross
	limits := config.Rooms.limits()
	s.roomMatches = roompipes.New(s.hub, roompipes.Limits{
		MaxPlayers: limits.MaxPipePlayers, MaxPipes: limits.MaxPipes, AllowDirect: limits.AllowDirect,
	})
	s.heartbeat = heartbeat.NewLoop(node, broker, config.RelaySecret, s.log)
	return s, nil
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

func (s *pipeServer) info() api.Relay {
	info := s.identity
	if s.domain.Certificate() != nil {
		info.Endpoints = withAddress(info.Endpoints, s.domain.Name(), 0)
		return info
	}
	info.Endpoints, info.CertificateHashes = slices.Concat(info.Endpoints, s.onceCertified()), s.hashes()
	return info
}

func (s *pipeServer) run(ctx context.Context) error {
	var urls []string
	for _, endpoint := range s.identity.Endpoints {
		urls = append(urls, endpoint.URL)
	}
	s.log.Info("relay listening", "run", s.identity.Run, "region", s.identity.Region, "endpoints", urls)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	close(s.sharedSet)
	var acceptors, sealed errgroup.Group
	playing, stopPlaying := context.WithCancel(context.WithoutCancel(ctx))
	if s.sealed != nil {
		sealed.Go(func() error {
			defer stop()
			return s.sealed.Run(playing)
		})
	}
	for _, listener := range s.listeners {
		acceptors.Go(func() error {
			defer stop() // a relay that has lost a listener should be restarted, not advertised
			return s.players.acceptFrom(listener)
		})
	}

	// The broker hears first, so that players who are told to go are not sent straight back.
	err := s.heartbeat.Run(ctx)
	s.players.shutDown()
	stopPlaying()
	if sealedErr := sealed.Wait(); sealedErr != nil {
		err = fmt.Errorf("serve sealed datagrams: %w", sealedErr)
	}
	if closeErr := s.close(); closeErr != nil {
		s.log.Debug("a listener did not close cleanly", "error", closeErr)
	}
	if acceptErr := acceptors.Wait(); acceptErr != nil {
		return fmt.Errorf("accept connections: %w", acceptErr)
	}
	return err
}

func (s *pipeServer) close() error {
	s.broker.Close()
	return s.closePorts(s.listeners)
}

// move sends a match's members to renew.
func (s *pipeServer) move(match grant.Match) {
	s.log.Info("match moved away", "app", match.App, "match", match.Name)
	s.hub.Move(time.Now(), match, &pipe.Error{
		Reason: pipe.ErrMoved, Temporary: true, Message: "the match is on another relay now: renew the ticket",
	})
}
