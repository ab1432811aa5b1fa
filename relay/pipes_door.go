package relay

import (
	"cmp"
	"fmt"
	"net/netip"
	"sync"

	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/pipe"
)

// door decides which connections for pipes may stay. A connection counts against its address from the start, waits
// in the lobby until it shows a ticket, and only then takes one of the relay's places. So strangers hold none that
// players need. It is safe for concurrent use.
type door struct {
	most, capacity int
	appShare       int // zero for the default
	hasRooms       bool
	lobby          *limit.Pending
	refused        limitflag.Refused

	mu        sync.Mutex
	byAddress limit.AddressCounts
	byApp     map[string]int
	admitted  int
	fleetApps int
}

func newDoor(g limiters) *door {
	c := g.config
	return &door{
		most: c.Limits.connections(), capacity: c.capacity(), appShare: c.Limits.MaxAppShare, hasRooms: c.Rooms != nil,
		lobby: g.handshakes().NewPending(), refused: g.refusals.Count,
		byAddress: limit.AddressCounts{PerAddress: g.perAddress()}, byApp: map[string]int{},
	}
}

// stay is one connection's passage through the door. It is charged to the address that it came from, even if it moves.
type stay struct {
	door    *door
	addr    netip.Addr
	waiting *limit.Slot
	app     string // empty until it is admitted
}

var errOutwaited = overLimit(limitflag.Handshakes, "too many connections have yet to show a ticket")

// enter takes what ends the connection, should it have to give way to newer ones.
func (d *door) enter(addr netip.Addr, end func(*pipe.Error)) (*stay, *pipe.Error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byAddress.Full(addr) {
		return nil, d.refuse(limitflag.ConnectionsPerAddress, "this address has its %d connections", d.byAddress.Most)
	}
	waiting, refusedBy := d.lobby.Enter(addr, func() { end(errOutwaited) })
	if refusedBy != "" {
		return nil, overLimit(refusedBy, "too many connections from this address have yet to show a ticket")
	}
	d.byAddress.Add(addr, 1)
	return &stay{door: d, addr: addr, waiting: waiting}, nil
}

// admit refuses new matches first, then new players, and last those who were cut off.
func (s *stay) admit(app string, standing hub.Standing) *pipe.Error {
	d := s.door
	d.mu.Lock()
	defer d.mu.Unlock()
	most := d.most
	if standing == hub.Returning {
		most += (d.most + 9) / 10
	}
	if d.admitted >= most {
		return d.refuse(limitflag.Connections, "the relay is full, with %d connections", d.most)
	}
	share := d.share()
	if standing == hub.Joining {
		share = (share + 100) / 2
	}
	if standing < hub.Returning && d.holds(app, share) {
		return d.refuse(limitflag.AppShare, "this app has its share of the relay's capacity, and the rest is kept for others")
	}
	s.app = app
	s.waiting.Leave()
	d.admitted++
	d.byApp[app]++
	return nil
}

func (s *stay) leave() {
	s.waiting.Leave()
	d := s.door
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byAddress.Add(s.addr, -1)
	if s.app != "" {
		d.admitted--
		d.byApp[s.app]--
	}
}

func (d *door) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.admitted
}

func (d *door) holds(app string, share int) bool {
	return share < 100 && d.byApp[app]*100 >= share*d.capacity
}

// vacancy tells the broker where new matches fit. Rooms are not refused at their share, as their games cannot go
// elsewhere, so what they hold beyond it is added to the capacity.
func (d *door) vacancy(roomConnections int) (capacity int, atShare []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	share := d.share()
	for app := range d.byApp {
		if d.holds(app, share) {
			atShare = append(atShare, app)
		}
	}
	if share == 100 {
		return d.capacity, atShare
	}
	return d.capacity + max(0, roomConnections-share*d.capacity/100), atShare
}

func (d *door) share() int {
	if d.fleetApps > 1 || d.fleetApps == 1 && d.hasRooms {
		return cmp.Or(d.appShare, defaultAppShare)
	}
	return cmp.Or(d.appShare, 100)
}

// expectApps takes the number of apps that the broker has keys for.
func (d *door) expectApps(count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fleetApps = count
}

func (d *door) refuse(name, format string, args ...any) *pipe.Error {
	d.refused.By(name)
	return overLimit(name, fmt.Sprintf(format, args...))
}

func overLimit(name, why string) *pipe.Error {
	return &pipe.Error{Reason: pipe.ErrLimitReached, Message: why + " (--" + name + ")", Temporary: true}
}
