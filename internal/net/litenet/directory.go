package litenet

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"

	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/net/litenet/wire"
)

// directory lists a server's peers by id. It is the one lock that shards share, and no message passes through it.
type directory struct {
	limit   int
	refused limit.Refused

	mu     sync.Mutex
	census limit.Census
	peers  map[int32]*Peer
	guests int
}

// add gives p its id, unless the server is full. The id is all that proves a client's identity when its address
// changes, so it comes from the runtime's ChaCha8 generator, which the system seeds.
func (d *directory) add(p *Peer) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p.origin = p.remote.Addr(); !d.charge(p.origin) {
		return false
	}
	id := rand.Int32()
	for d.peers[id] != nil {
		id = rand.Int32()
	}
	p.conn.identity.ID, d.peers[id] = id, p
	return true
}

func (d *directory) remove(p *Peer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.peers[p.conn.identity.ID] == p {
		delete(d.peers, p.conn.identity.ID)
		d.census.Add(p.origin, -1)
	}
}

// charge takes a place for an address, if there is one.
func (d *directory) charge(addr netip.Addr) bool {
	switch {
	case d.census.Full(addr):
		d.refused.By(limit.ConnectionsPerAddress)
	case len(d.peers)+d.guests >= d.limit:
		d.refused.By(limit.RoomConnections)
	default:
		d.census.Add(addr, 1)
		return true
	}
	return false
}

func (d *directory) addGuest(addr netip.Addr) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.charge(addr) {
		return false
	}
	d.guests++
	return true
}

func (d *directory) removeGuest(addr netip.Addr) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.guests--
	d.census.Add(addr, -1)
}

func (d *directory) find(identity wire.Identity) *Peer {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.peers[identity.ID]; p != nil && p.conn.identity == identity {
		return p
	}
	return nil
}

func (d *directory) len() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.peers) + d.guests
}

func (d *directory) all() []*Peer {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.peers))
}
