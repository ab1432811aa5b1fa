package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/relay/internal/room"
	"github.com/culvert/culvert/relay/internal/roomapi"
	"github.com/culvert/culvert/relay/internal/roomdir"
)

// maxRequestSize is the longest message from a connection that is in no room. A real one has at most 45 bytes.
const maxRequestSize = 4 << 10

// roomServer is the half of a relay that stands in for Blitz Relay.
type roomServer struct {
	log       *slog.Logger
	limiters  limiters
	pipes     *pipeServer         // nil without a broker
	directory heartbeat.Directory // nil without a broker
	registry  *room.Registry
	engine    *litenet.Server
	// These are for UDP and WebSockets together. Connections that are closing still count.
	connections *limit.ConnectionCount
	memory      *memory.Budget
	// warnTickets keeps hosts from filling the log while the broker is away.
	warnTickets rate.Sometimes

	// These are zero when HTTP is off.
	api         http.Handler
	apiListener net.Listener
	apiURL      string

	web *webRooms // nil when browsers have no way in
}

func newRoomServer(config Config, limiters limiters, pipes *pipeServer) (_ *roomServer, err error) {
	limits, bind := config.Rooms.limits(), netaddr.BareHost(config.Bind)
	s := &roomServer{log: config.Logger, limiters: limiters, pipes: pipes}
	var watcher room.Watcher
	var codes room.Directory
	if pipes != nil {
		directory := roomdir.New(config.Logger)
		watcher, codes, s.directory = pipes.roomMatches, directory, directory
	}
	s.registry = room.NewRegistry(room.Limits{
		MaxRooms: limits.MaxRooms, RoleTimeout: limits.RoleTimeout, MaxFailedJoins: limits.MaxFailedJoins,
		MaxMetadataSize: limits.MaxMetadataSize, ClientRate: limits.ClientBytesPerSecond,
		DropBacklog: limits.DropBacklog, CloseBacklog: limits.CloseBacklog, Refused: limiters.refusals.Count,
	}, watcher, codes, config.Logger)
	s.warnTickets.Interval = time.Minute
	s.connections = limit.NewConnectionCount(limitflag.RoomConnections, limits.MaxConnections, limiters.perAddress(), limiters.refusals.Count)
	s.memory = memory.NewBudget(limiters.queuedBytes(), limits.MaxMessageSize, func() { limiters.refusals.Count(limitflag.QueuedBytes) })
	s.engine, err = litenet.Listen(litenet.ServerConfig{
		Address: net.JoinHostPort(bind, strconv.Itoa(config.Rooms.Port)), Network: config.Network,
		Key: config.Rooms.ConnectionKey, Connections: s.connections, Memory: s.memory, MaxMessageSize: limits.MaxMessageSize,
		MaxUnadmittedSize: maxRequestSize, Timeout: limits.Timeout, Logger: config.Logger,
		Accept: func(now time.Time, peer *litenet.Peer) litenet.Session {
			return roomSession{s.registry.Accept(now, roomLink{peer})}
		},
	})
	if err != nil {
		return nil, fmt.Errorf("bind the room port: %w", err)
	}
	var hostAPI http.Handler
	if !config.Rooms.DisableHTTP {
		hostAPI, err = s.listenForAPI(config, bind)
	}
	if err == nil && config.Rooms.Web {
		s.web, err = s.listenForWeb(config, bind, hostAPI)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// listenForAPI also returns a copy of the API that takes host tokens alone.
func (s *roomServer) listenForAPI(config Config, bind string) (hostAPI http.Handler, err error) {
	settings := roomapi.Config{
		Rooms: s.registry, AdminToken: config.Rooms.AdminToken,
		// A patch can remove and add a room's fill of metadata, with every byte escaped.
		LargestPatch: 12 * config.Rooms.limits().MaxMetadataSize,
	}
	if s.pipes != nil {
		settings.Pipes = s
	}
	if settings.ClientDetails, err = roomapi.ParseClientDetails(config.Rooms.ClientDetails); err != nil {
		return nil, err
	}
	if config.Rooms.CORSFile != "" {
		if settings.CORS, err = roomapi.LoadCORS(config.Rooms.CORSFile); err != nil {
			return nil, err
		}
	}
	s.apiListener, err = config.network().Listen(net.JoinHostPort(bind, strconv.Itoa(config.Rooms.HTTPPort)))
	if err != nil {
		return nil, fmt.Errorf("bind the room HTTP port: %w", err)
	}
	s.api, s.apiURL = roomapi.New(settings), "http://"+netaddr.LocalHost(bind, s.apiListener.Addr())
	settings.AdminToken = ""
	return roomapi.New(settings), nil
}

// apiPort is 0 when HTTP is off.
func (s *roomServer) apiPort() int {
	if s.apiListener == nil {
		return 0
	}
	address, _ := netip.ParseAddrPort(s.apiListener.Addr().String()) // a bound address is numeric
	return int(address.Port())
}

// Tickets implements [roomapi.Pipes].
func (s *roomServer) Tickets(ctx context.Context, code string, body []byte) (api.TokenReply, error) {
	request, err := s.pipes.roomMatches.Prepare(time.Now(), s.registry, code, body)
	if err != nil {
		return api.TokenReply{}, err
	}
	request.RelayID, request.Run = s.pipes.identity.ID, s.pipes.identity.Run
	tickets, err := s.pipes.heartbeat.Tickets(ctx, request)
	if err != nil {
		s.warnTickets.Do(func() { s.log.Warn("the broker did not sign a room's tickets", "room", code, "error", err) })
	}
	return tickets, err
}

// Members implements [roomapi.Pipes].
func (s *roomServer) Members(code string) (api.Match, error) {
	relay := api.MatchRelay{ID: s.pipes.identity.ID, Region: s.pipes.identity.Region, Answered: true}
	return s.pipes.roomMatches.Members(s.registry, code, relay)
}

// SetPermissions implements [roomapi.Pipes].
func (s *roomServer) SetPermissions(code, player, pipe string, body []byte) error {
	return s.pipes.roomMatches.SetPermissions(time.Now(), s.registry, code, player, pipe, body)
}

func (s *roomServer) run(ctx context.Context) error {
	s.log.Info("rooms listening", "address", s.engine.Addr().String(), "api", s.apiURL, "web", s.webURL())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.engine.Run(ctx) })
	if s.api != nil {
		group.Go(func() error { return httpserve.Run(ctx, s.apiListener, s.api, s.limiters.http()) })
	}
	if s.web != nil {
		group.Go(func() error { return s.web.run(ctx) })
	}
	s.keepTime(ctx)
	err := group.Wait()
	s.log.Info("rooms stopped", "droppedPackets", s.engine.Drops(), "droppedMessages", s.registry.Drops())
	if err != nil {
		return fmt.Errorf("serve rooms: %w", err)
	}
	return nil
}

// keepTime is the registry's clock, until ctx ends.
func (s *roomServer) keepTime(ctx context.Context) {
	timer := time.NewTimer(wait.Soon)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-s.registry.Alarm():
		case <-ctx.Done():
			return
		}
		if next := s.registry.Tick(time.Now()); !next.IsZero() {
			timer.Reset(max(time.Until(next), wait.Soon))
		}
	}
}

func (s *roomServer) close() error {
	err := s.engine.Close()
	if s.apiListener != nil {
		err = errors.Join(err, s.apiListener.Close())
	}
	if s.web != nil {
		err = errors.Join(err, s.web.listener.Close())
	}
	return err
}

// roomLink and roomSession join a LiteNetLib peer to a room. The engine's modes have the channels' numbers.
type (
	roomLink    struct{ *litenet.Peer }
	roomSession struct{ conn *room.Conn }
)

func (l roomLink) Send(channel blitz.Channel, head, body []byte) error {
	return l.Peer.Send(litenet.Mode(channel), head, body)
}

func (s roomSession) Message(now time.Time, mode litenet.Mode, message []byte) {
	s.conn.Handle(now, blitz.Channel(mode), message)
}

func (s roomSession) Drained(time.Time) { s.conn.Drained() }

func (s roomSession) Closed(now time.Time, reason litenet.Reason, _ []byte) {
	// At shutdown each peer gets a bare Disconnect, and no room is to react to the others' going.
	if reason != litenet.ReasonShutdown {
		s.conn.Closed(now, string(reason))
	}
}
