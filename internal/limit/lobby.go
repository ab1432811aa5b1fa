package limit

import (
	"container/list"
	"net/netip"
	"sync"
)

// crowdedShare is what an address may hold of a lobby that is three quarters full and can put nobody out.
const crowdedShare = 4

// Lobby holds connections that have yet to show a right to stay. When it is full the oldest gives way, so strangers
// who sit in it cost a bounded amount and keep nobody out: a real handshake is over long before its turn.
// It is safe for concurrent use.
type Lobby struct {
	config LobbyConfig

	mu     sync.Mutex
	order  list.List // of *Place, oldest first
	census Census
}

// LobbyConfig sizes a lobby, and names its two limits.
type LobbyConfig struct {
	Places               int
	PerAddress           PerAddress
	Name, NamePerAddress string
	Refused              Refused
}

// NewLobby returns an empty lobby.
func NewLobby(config LobbyConfig) *Lobby {
	return &Lobby{config: config, census: Census{PerAddress: config.PerAddress}}
}

// Place is one connection's stay in a lobby.
type Place struct {
	lobby   *Lobby
	addr    netip.Addr
	evict   func()
	element *list.Element // nil once it has left; the lobby's lock guards it
}

// Enter returns a place, or names the limit that refuses one. evict must end the connection without blocking. Where
// nothing can, it is nil for every connection, and a full lobby refuses the newcomer instead.
func (l *Lobby) Enter(addr netip.Addr, evict func()) (place *Place, refusedBy string) {
	place = &Place{lobby: l, addr: addr, evict: evict}
	oldest, refusedBy := l.seat(place)
	if refusedBy != "" {
		l.config.Refused.By(refusedBy)
		return nil, refusedBy
	}
	if oldest != nil {
		l.config.Refused.By(l.config.Name)
		oldest.evict()
	}
	return place, ""
}

func (l *Lobby) seat(place *Place) (oldest *Place, refusedBy string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	free := l.config.Places - l.order.Len()
	switch {
	case l.census.Full(place.addr):
		return nil, l.config.NamePerAddress
	case place.evict == nil && (free == 0 || free <= l.config.Places/4 && l.census.Held(place.addr) >= crowdedShare):
		return nil, l.config.Name
	case free == 0:
		oldest = l.order.Front().Value.(*Place)
		l.unseat(oldest)
	}
	place.element = l.order.PushBack(place)
	l.census.Add(place.addr, 1)
	return oldest, ""
}

func (l *Lobby) unseat(place *Place) {
	if place.element != nil {
		l.order.Remove(place.element)
		l.census.Add(place.addr, -1)
		place.element = nil
	}
}

// HalfFull reports whether half of the places or more are taken.
func (l *Lobby) HalfFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return 2*l.order.Len() >= l.config.Places
}

// Leave may be called more than once.
func (p *Place) Leave() {
	p.lobby.mu.Lock()
	defer p.lobby.mu.Unlock()
	p.lobby.unseat(p)
}

// Renew makes it the last to give way.
func (p *Place) Renew() {
	p.lobby.mu.Lock()
	defer p.lobby.mu.Unlock()
	if p.element != nil {
		p.lobby.order.MoveToBack(p.element)
	}
}
