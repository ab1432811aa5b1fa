package limit

import (
	"container/list"
	"net/netip"
	"sync"

	"github.com/culvert/culvert/internal/limit/limitflag"
)

// crowdedShare is what an address may hold once three quarters of the slots are taken, if nobody can be evicted.
const crowdedShare = 4

// Pending holds connections that have yet to authenticate. When it is full the oldest gives way, so clients
// who idle in it cost a bounded amount and keep nobody out: a real handshake is over long before its turn.
// It is safe for concurrent use.
type Pending struct {
	config PendingConfig

	mu        sync.Mutex
	order     list.List // of *Slot, oldest first
	byAddress addressCounts
}

// PendingConfig gives the two limits and their names.
type PendingConfig struct {
	Slots                int
	PerAddress           PerAddress
	Name, NamePerAddress string
	Refused              limitflag.Refused
}

// NewPending returns an empty set.
func NewPending(config PendingConfig) *Pending {
	return &Pending{config: config, byAddress: addressCounts{PerAddress: config.PerAddress}}
}

// Slot is one pending connection's entry.
type Slot struct {
	pending *Pending
	addr    netip.Addr
	evict   func()
	element *list.Element // nil once it has left; the set's lock guards it
}

// Enter returns a slot, or names the limit that refuses one. evict must end the connection without blocking. Where
// nothing can, it is nil for every connection, and the newcomer is refused instead when all are taken.
func (p *Pending) Enter(addr netip.Addr, evict func()) (slot *Slot, refusedBy string) {
	slot = &Slot{pending: p, addr: addr, evict: evict}
	oldest, refusedBy := p.insert(slot)
	if refusedBy != "" {
		p.config.Refused.By(refusedBy)
		return nil, refusedBy
	}
	if oldest != nil {
		p.config.Refused.By(p.config.Name)
		oldest.evict()
	}
	return slot, ""
}

func (p *Pending) insert(slot *Slot) (oldest *Slot, refusedBy string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	free := p.config.Slots - p.order.Len()
	switch {
	case p.byAddress.Full(slot.addr):
		return nil, p.config.NamePerAddress
	case slot.evict == nil && (free == 0 || free <= p.config.Slots/4 && p.byAddress.Held(slot.addr) >= crowdedShare):
		return nil, p.config.Name
	case free == 0:
		oldest = p.order.Front().Value.(*Slot)
		p.remove(oldest)
	}
	slot.element = p.order.PushBack(slot)
	p.byAddress.Add(slot.addr, 1)
	return oldest, ""
}

func (p *Pending) remove(slot *Slot) {
	if slot.element != nil {
		p.order.Remove(slot.element)
		p.byAddress.Add(slot.addr, -1)
		slot.element = nil
	}
}

// HalfFull reports whether half of the slots or more are taken.
func (p *Pending) HalfFull() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return 2*p.order.Len() >= p.config.Slots
}

// Leave may be called more than once.
func (s *Slot) Leave() {
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	s.pending.remove(s)
}

// Renew makes it the last to give way.
func (s *Slot) Renew() {
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	if s.element != nil {
		s.pending.order.MoveToBack(s.element)
	}
}
