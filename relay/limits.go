package relay

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay/internal/turnstile"
)

// Limits bound what players and strangers can hold of a relay. A zero means the default. Those that are "fitted" are
// lower by default where the Go runtime has a memory limit that they would pass.
type Limits struct {
	// MaxPipeConnections is 100,000 by default, fitted. Players who return to a pipe may pass it by a tenth.
	MaxPipeConnections int
	// MaxConnectionsPerAddress is for pipes and again for rooms. An IPv6 /64 is one address. The default is half of
	// MaxPipeConnections, within 256 to 1,000, and spares loopback.
	MaxConnectionsPerAddress int
	// MaxHandshakes in progress on each port is 4,096 by default, fitted. A connection with no ticket yet is a handshake
	// too. Past it the oldest over TCP is closed, and a new one over QUIC refused.
	MaxHandshakes int
	// MaxHandshakesPerAddress is 256 by default, and spares loopback. It also bounds those begun in a burst.
	MaxHandshakesPerAddress int
	// MaxHandshakesPerSecond is 250 for each processor by default.
	MaxHandshakesPerSecond int
	// MaxAppShare is the percentage of Config.Capacity at which an app's new matches are refused. Its running ones
	// take players until half of the rest is used too. By default it is 80 where the relay serves several apps,
	// counting rooms as one, and otherwise there is none. 100 also means none.
	MaxAppShare int

	// MaxMembersPerPipe is 1,024 by default, and cannot be more.
	MaxMembersPerPipe int
	// MaxPipesPerConnection is 256 by default, and cannot be more.
	MaxPipesPerConnection int
	// MaxStreamsPerConnection counts those that it opened. It is 64 by default, and cannot be more.
	MaxStreamsPerConnection int
	// MaxMemberBytesPerSecond caps what each member of a pipe sends, whatever its ticket says. It is 500 MB by default.
	MaxMemberBytesPerSecond int

	// MaxQueuedBytes is the memory for all waiting and unfinished messages, which pipes and rooms split evenly.
	// It is 1 GiB by default, or a quarter of the memory limit if that is less.
	MaxQueuedBytes int
	// MaxQueuedBytesPerConnection is for what one connection has sent on pipes. It is 64 MiB by default, or half of
	// the pipes' part of MaxQueuedBytes if that is less.
	MaxQueuedBytesPerConnection int
}

const (
	defaultMaxConnections = 100_000
	// defaultMaxPerAddress leaves room for a LAN party, or a carrier's NAT, whose players all reconnect at once.
	defaultMaxPerAddress       = 1000
	leastMaxPerAddress         = 256
	defaultAppShare            = 80
	defaultBytesPerSecond      = 500_000_000
	defaultQueuedBytes         = 1 << 30
	defaultQueuedPerConnection = 64 << 20
	// leastQueuedBytes leaves room for a member's window and a video frame, each at twice its size.
	leastQueuedBytes = 2 << 20
)

func (l Limits) check() error {
	switch {
	case min(l.MaxPipeConnections, l.MaxConnectionsPerAddress, l.MaxHandshakes, l.MaxHandshakesPerAddress, l.MaxHandshakesPerSecond,
		l.MaxAppShare, l.MaxMembersPerPipe, l.MaxPipesPerConnection, l.MaxStreamsPerConnection, l.MaxMemberBytesPerSecond,
		l.MaxQueuedBytes, l.MaxQueuedBytesPerConnection) < 0:
		return errors.New("a limit is negative: give a positive value, or 0 for the default")
	case l.MaxMembersPerPipe > hub.MaxMembers || l.MaxPipesPerConnection > hub.MaxPipes || l.MaxStreamsPerConnection > hub.MaxStreams:
		return fmt.Errorf("--max-members-per-pipe, --max-pipes-per-connection and --max-streams-per-connection cannot be over %d, %d and %d",
			hub.MaxMembers, hub.MaxPipes, hub.MaxStreams)
	case l.MaxAppShare > 100:
		return errors.New("--max-app-share is a percentage: use 1 to 100")
	case cmp.Or(l.MaxQueuedBytes, defaultQueuedBytes) < 2*leastQueuedBytes,
		cmp.Or(l.MaxQueuedBytesPerConnection, defaultQueuedPerConnection) < leastQueuedBytes:
		return fmt.Errorf("--max-queued-bytes must be at least %d, and --max-queued-bytes-per-connection %d",
			2*leastQueuedBytes, leastQueuedBytes)
	}
	return nil
}

func (l Limits) connections() int {
	return cmp.Or(l.MaxPipeConnections, limit.Fit(defaultMaxConnections, 256<<10))
}

// limiters are a relay's limits in the form that each of its parts takes, with one count of what they all refuse.
type limiters struct {
	config   *Config
	turns    *turnstile.Turnstile
	refusals *limit.Refusals
}

func newLimiters(config *Config) limiters {
	return limiters{config, turnstile.New(), limit.NewRefusals(append([]string{
		limitflag.Connections, limitflag.ConnectionsPerAddress, limitflag.Handshakes, limitflag.HandshakesPerAddress, limitflag.HandshakesPerSecond,
		limitflag.AppShare, limitflag.Members, limitflag.Pipes, limitflag.Streams, limitflag.BytesPerSecond, limitflag.QueuedBytes,
		limitflag.QueuedBytesPerConnection, limitflag.RoomConnections, limitflag.Rooms,
	}, httpserve.LimitNames...)...)}
}

// queuedBytes is for each of pipes and rooms.
func (s limiters) queuedBytes() int {
	all := cmp.Or(s.config.Limits.MaxQueuedBytes, limit.Fit(defaultQueuedBytes, 4))
	if s.config.hasBroker() && s.config.Rooms != nil {
		return all / 2
	}
	return all
}

func (s limiters) perAddress() limit.PerAddress {
	fitted := max(min(defaultMaxPerAddress, s.config.Limits.connections()/2), leastMaxPerAddress)
	return limit.ForAddresses(s.config.Limits.MaxConnectionsPerAddress, fitted, s.config.TrustedProxies)
}

func (s limiters) hub() hub.Limits {
	l := s.config.Limits
	return hub.Limits{
		Members: l.MaxMembersPerPipe, Pipes: l.MaxPipesPerConnection, Streams: l.MaxStreamsPerConnection,
		BytesPerSecond:           cmp.Or(l.MaxMemberBytesPerSecond, defaultBytesPerSecond),
		QueuedBytes:              s.queuedBytes(),
		QueuedBytesPerConnection: cmp.Or(l.MaxQueuedBytesPerConnection, max(min(defaultQueuedPerConnection, s.queuedBytes()/2), leastQueuedBytes)),
		Refused:                  s.refusals.Count,
	}
}

func (s limiters) handshakes() limit.Handshaking {
	l := s.config.Limits
	return limit.Handshaking{
		Most: l.MaxHandshakes, MostPerAddress: l.MaxHandshakesPerAddress, MostPerSecond: l.MaxHandshakesPerSecond,
		TrustedProxies: s.config.TrustedProxies, Refused: s.refusals.Count,
	}
}

// listenOptions are for one port, as each counts its own handshakes.
func (s limiters) listenOptions() transport.ListenOptions {
	pending, rate, limits := s.handshakes().NewPending(), s.handshakes().NewRate(), s.config.HTTPLimits
	return transport.ListenOptions{
		AnswerProbes: true, Handshakes: handshakeLimiter{pending, rate},
		MaxHeaderBytes: limits.MaxHeaderBytes, TrustedProxies: s.config.TrustedProxies,
		ServeHTTP: func(ctx context.Context, listener net.Listener, handler http.Handler, config *tls.Config) error {
			return httpserve.Run(ctx, listener, httpserve.WithProbes(handler), httpserve.Config{
				Limits: httpserve.Limits(limits), TLS: config, Pending: pending, HandshakeRate: rate, Refused: s.refusals.Count, Abrupt: true,
			})
		},
	}
}

type handshakeLimiter struct {
	pending *limit.Pending
	rate    *limit.HandshakeRate
}

func (h handshakeLimiter) Busy() bool { return h.pending.HalfFull() }

func (h handshakeLimiter) Begin(from netip.Addr) (end func(), ok bool) {
	if refusedBy := h.rate.Allow(time.Now(), from); refusedBy != "" {
		return nil, false
	}
	place, refusedBy := h.pending.Enter(from, nil) // there is no connection to close until its handshake is over
	return place.Leave, refusedBy == ""
}

func (s limiters) http() httpserve.Config {
	return httpserve.Config{
		Limits: httpserve.Limits(s.config.HTTPLimits), TrustedProxies: s.config.TrustedProxies,
		Refused: s.refusals.Count, Logger: s.config.Logger,
	}
}
