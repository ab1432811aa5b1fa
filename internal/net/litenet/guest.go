package litenet

import (
	"net/netip"
	"sync"
)

// Guest is a connection on another transport, counted against a server's limit on peers and its budgets of memory.
// It is safe for concurrent use.
type Guest struct {
	server     *Server
	addr       netip.Addr
	overloaded func()

	mu       sync.Mutex // taken before the ledger's
	vital    bool
	reported int // packets, as last told to the queue ledger
}

// AddGuest returns nil if the server is full. Follow it with Leave. When the guest is furthest behind and the queues
// are full, overloaded is called: it must free the guest's queue, without blocking.
func (s *Server) AddGuest(addr netip.Addr, overloaded func()) *Guest {
	if !s.directory.addGuest(addr) {
		return nil
	}
	return &Guest{server: s, addr: addr, overloaded: overloaded}
}

// Leave gives back the guest's place, and its part of the budget for queues.
func (g *Guest) Leave() {
	g.Queued(0)
	g.server.directory.removeGuest(g.addr)
}

// MakeVital has the meaning that it has in [Peer.Admit].
func (g *Guest) MakeVital() {
	g.mu.Lock()
	defer g.mu.Unlock()
	ledger := &g.server.env.queues
	ledger.record(g, g.vital, g.reported, 0)
	g.vital = true
	ledger.record(g, g.vital, 0, g.reported)
}

// Queued states the length of the guest's reliable queue. If it reports growth, follow it with Shed.
func (g *Guest) Queued(packets int) (grew bool) {
	packets = packets / queueStep * queueStep
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.reported
	if packets != before {
		g.server.env.queues.record(g, g.vital, before, packets)
		g.reported = packets
	}
	return packets > before
}

// Shed ends peers and guests until the queues fit their budget. The caller holds no lock that overloaded takes.
func (g *Guest) Shed() { g.server.env.queues.shed() }

// Reserve asks for the memory to receive a message of over FreeAssembly bytes. Ask again after ReserveInterval if it
// is refused, and otherwise follow it with Release.
func (g *Guest) Reserve(size int) bool { return g.server.env.reserve(int64(size), g.isVital()) }

// Release undoes Reserve.
func (g *Guest) Release(size int) { g.server.env.assemblyBudget.Add(int64(size)) }

func (g *Guest) isVital() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.vital
}

func (g *Guest) overload() {
	if !g.isVital() {
		g.overloaded()
	}
}
