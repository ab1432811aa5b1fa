package relay

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/culvert/culvert/internal/clientlimit"
	"github.com/culvert/culvert/internal/hub"
	"github.com/culvert/culvert/pipe"
)

// PipeLimits bound what players can hold of a relay's pipes. A zero means the default.
type PipeLimits struct {
	// MaxConnections is 100,000 by default.
	MaxConnections int
	// MaxConnectionsPerAddress is 1,000 by default. An IPv6 /64 is one address, and loopback has no limit.
	MaxConnectionsPerAddress int
	// MaxMembers in a pipe is 1,024 by default, and cannot be more.
	MaxMembers int
	// MaxPipes on a connection is 256 by default, and cannot be more.
	MaxPipes int
	// MaxStreams that a connection has opened is 64 by default, and cannot be more.
	MaxStreams int
	// MaxBytesPerSecond caps what each member of a pipe sends, whatever its ticket says. By default there is no cap.
	MaxBytesPerSecond int
}

const (
	defaultMaxConnections = 100_000
	// defaultMaxPerAddress leaves room for a LAN party, or a carrier's NAT, whose players all reconnect at once.
	defaultMaxPerAddress = 1000
)

func (l PipeLimits) check() error {
	if min(l.MaxConnections, l.MaxConnectionsPerAddress, l.MaxMembers, l.MaxPipes, l.MaxStreams, l.MaxBytesPerSecond) < 0 {
		return errors.New("a limit on pipes is negative: give a positive value, or 0 for the default")
	}
	if l.MaxMembers > hub.MaxMembers || l.MaxPipes > hub.MaxPipes || l.MaxStreams > hub.MaxStreams {
		return fmt.Errorf("--max-members, --max-pipes and --max-streams cannot be over %d, %d and %d",
			hub.MaxMembers, hub.MaxPipes, hub.MaxStreams)
	}
	return nil
}

func (l PipeLimits) ofHub() hub.Limits {
	return hub.Limits{Members: l.MaxMembers, Pipes: l.MaxPipes, Streams: l.MaxStreams, BytesPerSecond: l.MaxBytesPerSecond}
}

// door counts open connections, in all and by address, and turns newcomers away. It is safe for concurrent use.
type door struct {
	most, mostPerAddress int

	mu                          sync.Mutex
	open                        int
	byAddress                   map[netip.Prefix]int
	refusedFull, refusedAddress uint64
}

func newDoor(limits PipeLimits) *door {
	return &door{
		most:           cmp.Or(limits.MaxConnections, defaultMaxConnections),
		mostPerAddress: cmp.Or(limits.MaxConnectionsPerAddress, defaultMaxPerAddress),
		byAddress:      map[netip.Prefix]int{},
	}
}

// enter returns what frees the place. A connection stays charged to the address that it came from, even if it moves.
func (d *door) enter(remote net.Addr) (leave func(), refusal *pipe.Error) {
	address, _ := netip.ParseAddrPort(fmt.Sprint(remote))
	client := clientlimit.Client(address.Addr())
	// A proxy on this machine speaks for everyone, and a transport may have no IP addresses.
	exempt := address.Addr().IsLoopback() || !address.IsValid()

	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case !exempt && d.byAddress[client] >= d.mostPerAddress:
		d.refusedAddress++
		refusal = pipe.ErrLimitReached.Errorf("this address has its %d connections (--max-connections-per-address)", d.mostPerAddress)
	case d.open >= d.most:
		d.refusedFull++
		refusal = pipe.ErrLimitReached.Errorf("the relay is full, with %d connections (--max-connections)", d.most)
	default:
		d.open++
		d.byAddress[client]++
		return func() { d.leave(client) }, nil
	}
	refusal.Temporary = true
	return nil, refusal
}

func (d *door) leave(client netip.Prefix) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open--
	if d.byAddress[client]--; d.byAddress[client] == 0 {
		delete(d.byAddress, client)
	}
}

// refusals are named after the limits' flags.
func (d *door) refusals(inHub hub.Refusals) map[string]uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return map[string]uint64{
		"max_connections": d.refusedFull, "max_connections_per_address": d.refusedAddress,
		"max_members": inHub.Members, "max_pipes": inHub.Pipes, "max_streams": inHub.Streams,
	}
}
