// Package relay is the node that carries players' traffic: pipes, for the tickets that a broker issues, and
// rooms, for games made for Blitz Relay. It runs either or both.
package relay

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/domain"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/net/udp"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/internal/web/httpserve"
)

// Relay is one run of a relay.
type Relay struct {
	log      *slog.Logger
	limiters limiters
	pipes    *pipeServer     // nil without a broker
	rooms    *roomServer     // nil without a connection key
	domain   *domain.Manager // nil unless the relay gets a certificate of its own

	drain                          drain
	drainTimeout, roomDrainTimeout time.Duration
}

// New checks the configuration and binds the ports. Follow it with [Relay.Run] or [Relay.Close].
func New(config Config) (*Relay, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.hasProxy() && len(config.TrustedProxies) == 0 {
		config.Logger.Warn("a proxy's URL is given but not its address, so its players share one address's limits: set --trusted-proxies")
	}
	var err error
	if config.TLSCert != "" {
		if config.certificate, err = trust.LoadFiles(config.TLSCert, config.TLSKey, config.Logger); err != nil {
			return nil, err
		}
	}
	r := &Relay{
		log: config.Logger, limiters: newLimiters(&config), drain: drain{changed: wait.NewSignal(), afterRooms: wait.NewSignal(), current: heartbeat.Ready},
		drainTimeout: cmp.Or(config.DrainTimeout, DefaultDrainTimeout),
	}
	if r.domain, err = config.useDomain(); err != nil {
		return nil, err
	}
	if config.hasBroker() {
		node := reporter{Relay: r, regionName: config.RegionName, usageRead: new(usageReading), onRealNetwork: udp.IsSystem(config.Network)}
		if r.pipes, err = newPipeServer(config, r.limiters, node); err != nil {
			return nil, err
		}
	}
	if config.Rooms != nil {
		r.roomDrainTimeout = config.Rooms.DrainTimeout
		if r.rooms, err = newRoomServer(config, r.limiters, r.pipes); err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	if r.pipes != nil {
		// A kept-alive connection to these is no handshake, and must not hold a place that players need.
		r.pipes.shared = httpserve.Recounted(sharedRoutes(config, r.rooms), r.limiters.http())
	}
	return r, nil
}

// Info describes the relay as a ticket issued now would. It is zero without a broker.
func (r *Relay) Info() api.Relay {
	if r.pipes == nil {
		return api.Relay{}
	}
	return r.pipes.info()
}

// Registered is closed once a broker can place matches on the relay, and from the start if it has no broker.
// It stays open if Run ends before that.
func (r *Relay) Registered() <-chan struct{} {
	if r.pipes == nil {
		done := make(chan struct{})
		close(done)
		return done
	}
	return r.pipes.heartbeat.Registered()
}

// RoomAddress is the UDP address that rooms are bound to, or empty without rooms.
func (r *Relay) RoomAddress() string {
	if r.rooms == nil {
		return ""
	}
	return r.rooms.engine.Addr().String()
}

// RoomAPIURL is where the relay's own machine reaches the room HTTP API, or empty if that is off.
func (r *Relay) RoomAPIURL() string {
	if r.rooms == nil {
		return ""
	}
	return r.rooms.apiURL
}

// RoomWebURL is where browsers reach rooms, or empty if they cannot.
func (r *Relay) RoomWebURL() string {
	if r.rooms == nil {
		return ""
	}
	return r.rooms.webURL()
}

// Connections returns how many connections the relay holds, for pipes and rooms together. Those that have yet to show
// a ticket or key are left out, so strangers cannot make it look full.
func (r *Relay) Connections() (count int) {
	if r.pipes != nil {
		count += r.pipes.players.admission.count()
	}
	if r.rooms != nil {
		count += r.rooms.connections.Len()
	}
	return count
}

// Ready says why the relay should get no new players, or is nil if it can take them.
func (r *Relay) Ready() error {
	switch {
	case r.drain.state() != heartbeat.Ready:
		return errors.New("the relay is draining")
	case r.pipes != nil && !r.pipes.heartbeat.InTouch():
		return errors.New("no broker answers the relay's heartbeats")
	}
	return nil
}

// Rekey changes the relay secret, which the brokers must already accept. No connection is disturbed.
func (r *Relay) Rekey(relaySecret string) error {
	switch {
	case r.pipes == nil:
	case relaySecret == "":
		return errNoRelaySecret
	default:
		r.pipes.verifier.Rekey(relaySecret)
		r.pipes.heartbeat.Rekey(relaySecret)
	}
	return nil
}

// Run serves until ctx ends or [Relay.Shutdown] has run its course, tells the broker and then the players, and
// returns nil. It waits for a broker that is away, but fails if the relay secret or the broker's pin is wrong
// from the start. It can be called once.
func (r *Relay) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	if r.pipes != nil {
		group.Go(func() error { return r.pipes.run(ctx) })
	}
	if r.rooms != nil {
		group.Go(func() error { return r.rooms.run(ctx) })
	}
	group.Go(func() error { r.limiters.refusals.Report(ctx, r.log); return nil })
	group.Go(func() error { r.domain.Run(ctx); return nil })
	r.steer(ctx)
	stop()
	err := group.Wait()
	r.log.Info("relay stopped")
	return err
}

// Close frees the ports of a relay that will not be run.
func (r *Relay) Close() error {
	var err error
	if r.pipes != nil {
		err = r.pipes.close()
	}
	if r.rooms != nil {
		err = errors.Join(err, r.rooms.close())
	}
	return err
}
