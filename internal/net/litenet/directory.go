package litenet

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

// directory lists a server's peers by id. It is the one lock that shards share, and no message passes through it.
type directory struct {
	connections Connections

	mu    sync.Mutex
	peers map[int32]*Peer
}

// add gives p its id, unless the server is full. The id is all that proves a client's identity when its address
// changes, so it comes from the runtime's ChaCha8 generator, which the system seeds.
func (d *directory) add(p *Peer) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	p.origin = p.remote.Addr()
	if refusedBy := d.connections.Add(p.origin); refusedBy != "" {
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
		d.connections.Remove(p.origin)
	}
}

func (d *directory) find(identity wire.Identity) *Peer {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.peers[identity.ID]; p != nil && p.conn.identity == identity {
		return p
	}
	return nil
}

func (d *directory) all() []*Peer {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.peers))
}
