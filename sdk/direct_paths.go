package sdk

import (
	"context"
	"maps"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/pipe/transport"
)

const (
	// maxPaths bounds one connection's direct paths, each of which has a socket. Other members stay on the relay.
	maxPaths = 32
	// Other members prompt tries, by joining and by making offers, and choose where the knocks go. So tries have a rate.
	tryBurst    = 16
	tryInterval = 2 * time.Second
)

// directPaths holds the paths that one relay has allowed, by the other member's connection.
type directPaths struct {
	conn    *connection
	network transport.Network
	relay   api.Relay
	tries   *rate.Limiter
	running sync.WaitGroup

	mu     sync.Mutex // taken after a pipe's
	byPeer map[uint64]*directPath
	closed bool
}

func newDirectPaths(conn *connection, network transport.Network, relay api.Relay) *directPaths {
	return &directPaths{
		conn: conn, network: network, relay: relay, tries: rate.NewLimiter(rate.Every(tryInterval), tryBurst),
		byPeer: map[uint64]*directPath{},
	}
}

// attach adds a pipe to a member's path, which starts with its first. It returns nil if there can be no more.
func (d *directPaths) attach(f frame.Pair, ch *channel, m *peer) *directPath {
	d.mu.Lock()
	defer d.mu.Unlock()
	path := d.byPeer[f.Peer]
	if d.closed || path == nil && len(d.byPeer) >= maxPaths {
		return nil
	}
	if path == nil {
		ctx, stop := context.WithCancel(context.Background())
		path = &directPath{
			directPaths: d, peer: f.Peer, leads: f.Leads, stop: stop,
			notes: make(chan frame.Note, 1), members: map[*channel]*peer{},
		}
		d.byPeer[f.Peer] = path
		d.running.Go(func() { path.run(ctx) })
	}
	path.members[ch] = m
	return path
}

// detach takes a pipe off a path, which ends with its last.
func (d *directPaths) detach(path *directPath, ch *channel) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if delete(path.members, ch); len(path.members) == 0 {
		delete(d.byPeer, path.peer)
		path.stop()
	}
}

func (d *directPaths) membersOf(path *directPath) map[*channel]*peer {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(path.members)
}

// close waits for the paths, which end as the connection's channels are given up.
func (d *directPaths) close() {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	d.running.Wait()
}

// relayAddress is where to ask for this player's public address. Its port is 0 if the relay has no QUIC.
func (d *directPaths) relayAddress(ctx context.Context) (address netip.AddrPort) {
	for _, endpoint := range d.relay.Endpoints {
		u, err := url.Parse(endpoint.URL)
		if err != nil {
			continue
		}
		addr, err := netaddr.Resolve(ctx, u.Hostname())
		if err != nil {
			continue
		}
		if port, err := strconv.ParseUint(u.Port(), 10, 16); err == nil && u.Scheme == "quic" {
			return netip.AddrPortFrom(addr, uint16(port))
		}
		address = netip.AddrPortFrom(addr, 0)
	}
	return address
}
