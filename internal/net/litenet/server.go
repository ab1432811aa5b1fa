package litenet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/net/litenet/wire"
	"github.com/culvert/culvert/internal/net/network"
	"github.com/culvert/culvert/internal/net/udp"
)

const (
	maxShards   = 16
	serverBatch = 64
)

// Connections decides whether a server has room for one more, by the address that it first came from.
type Connections interface {
	// Add names the limit that refuses the connection, or else counts it until Remove.
	Add(netip.Addr) (refusedBy string)
	Remove(netip.Addr)
}

// ServerConfig describes a server. Address, Connections, Memory and Accept are required.
type ServerConfig struct {
	Address string
	Network network.Network // nil means the operating system's
	// Key is what a client must present.
	Key string
	// Connections and Memory may be shared with other transports.
	Connections Connections
	Memory      *memory.Budget
	// MaxMessageSize is the size beyond which a message closes its sender. Zero means 4 MiB.
	MaxMessageSize int
	// MaxUnadmittedSize takes its place until Peer.Admit. Zero means that there is no such limit.
	MaxUnadmittedSize int
	// Timeout is how long a peer may be silent, or reliable data stand still. Zero means 30 s.
	Timeout time.Duration
	Logger  *slog.Logger // nil discards
	// Accept returns the Session of a new connection. It must not block, and may run on several goroutines at once.
	Accept func(now time.Time, p *Peer) Session
}

// Server accepts LiteNetLib connections on one UDP port.
type Server struct {
	env         *environment
	keyHash     [sha256.Size]byte // hashes are compared, so that the time taken does not reveal the key's length
	accept      func(time.Time, *Peer) Session
	logger      *slog.Logger
	version1Log rate.Sometimes
	directory   directory
	shards      []*driver
	closeOnce   sync.Once
}

// Listen binds the address. Nothing is served until Run.
func Listen(config ServerConfig) (*Server, error) {
	switch {
	case config.Accept == nil || config.Connections == nil || config.Memory == nil:
		return nil, errors.New("litenet: Accept, Connections and Memory are required")
	case config.MaxMessageSize < 0 || config.MaxUnadmittedSize < 0 || config.Timeout < 0:
		return nil, errors.New("litenet: a limit is negative")
	case len(config.Key) > wire.MaxKey:
		return nil, errKeyTooLong
	}
	sockets, err := udp.Listen(config.Network, config.Address, min(runtime.GOMAXPROCS(0), maxShards))
	if err != nil {
		return nil, err
	}
	return newServer(config, sockets), nil
}

var errKeyTooLong = fmt.Errorf("litenet: the key is longer than %d bytes", wire.MaxKey)

func newServer(config ServerConfig, sockets []udp.Socket) *Server {
	s := &Server{
		env:         newEnvironment(false, config.Timeout, config.MaxMessageSize, config.Memory),
		keyHash:     sha256.Sum256([]byte(config.Key)),
		accept:      config.Accept,
		logger:      cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		version1Log: rate.Sometimes{Interval: time.Minute},
		directory:   directory{connections: config.Connections, peers: map[int32]*Peer{}},
	}
	s.env.maxUnadmitted = config.MaxUnadmittedSize
	for _, socket := range sockets {
		shard := newDriver(s.env, socket, serverBatch, udp.Native && udp.IsSystem(config.Network))
		shard.role = &serverRole{server: s, shard: shard}
		s.shards = append(s.shards, shard)
	}
	return s
}

// Run serves until ctx ends, which is not an error, or a socket fails. Then it sends every peer one Disconnect, closes
// each with ReasonShutdown, and frees the port. No Session is called after it has returned.
func (s *Server) Run(ctx context.Context) error {
	defer s.Close()
	group, ctx := errgroup.WithContext(ctx)
	for _, shard := range s.shards {
		group.Go(shard.Run)
	}
	<-ctx.Done()
	for _, shard := range s.shards {
		shard.Stop()
	}
	err := group.Wait()
	s.hangUpAll(time.Now())
	return err
}

// hangUpAll runs once the shards have stopped, and so may act for all of them.
func (s *Server) hangUpAll(now time.Time) {
	peers := s.directory.all()
	for _, p := range peers {
		if p.home == nil { // caught between two shards
			s.shards[0].attach(p, p.remote, p.local)
		}
		p.home.Serve(now, p) // what is queued gets one chance to go ahead of the Disconnect
	}
	for _, p := range peers {
		if p.home != nil {
			p.home.evict(now, p, (*conn).hangUp, ReasonShutdown)
		}
	}
	for _, shard := range s.shards {
		shard.Flush()
	}
}

// Close frees the port of a server that will not be run. After Run has returned it does nothing.
func (s *Server) Close() error {
	var err error
	s.closeOnce.Do(func() {
		for _, shard := range s.shards {
			err = errors.Join(err, shard.socket.Close())
		}
	})
	return err
}

// Addr is the address that was bound.
func (s *Server) Addr() netip.AddrPort { return s.shards[0].socket.Addr() }

// Drops counts the packets dropped so far. Every reason is present.
func (s *Server) Drops() map[string]uint64 { return s.env.drops.ByName() }
