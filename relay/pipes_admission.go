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

// admission decides which connections for pipes to keep. A connection counts against its address from the start, is
// pending until it shows a ticket, and only then counts against the relay's limit. So strangers hold nothing that
// players need. It is safe for concurrent use.
type admission struct {
	most, capacity int
	appShare       int // zero for the default
	hasRooms       bool
	pending        *limit.Pending
	byAddress      *limit.ConnectionCount
	mostPerAddress int
	refused        limitflag.Refused

	mu        sync.Mutex
	byApp     map[string]int
	admitted  int
	fleetApps int
}

func newAdmission(g limiters) *admission {
	c := g.config
	return &admission{
		most: c.Limits.connections(), capacity: c.capacity(), appShare: c.Limits.MaxAppShare, hasRooms: c.Rooms != nil,
		pending: g.handshakes().NewPending(), refused: g.refusals.Count,
		byAddress: limit.NewConnectionCount("", 0, g.perAddress(), g.refusals.Count), mostPerAddress: g.perAddress().Most,
		byApp: map[string]int{},
	}
}

// countedConn is one connection's part in those counts. It is charged to the address that it came from, even if it moves.
type countedConn struct {
	admission *admission
	addr      netip.Addr
	waiting   *limit.Slot
	app       string // empty until it is admitted
}

var errEvicted = overLimit(limitflag.Handshakes, "too many connections have yet to show a ticket")

// enter takes what ends the connection, should it have to give way to newer ones.
func (a *admission) enter(addr netip.Addr, end func(*pipe.Error)) (*countedConn, *pipe.Error) {
	if refusedBy := a.byAddress.Add(addr); refusedBy != "" {
		return nil, overLimit(refusedBy, fmt.Sprintf("this address has its %d connections", a.mostPerAddress))
	}
	waiting, refusedBy := a.pending.Enter(addr, func() { end(errEvicted) })
	if refusedBy != "" {
		a.byAddress.Remove(addr)
		return nil, overLimit(refusedBy, "too many connections from this address have yet to show a ticket")
	}
	return &countedConn{admission: a, addr: addr, waiting: waiting}, nil
}

// admit refuses new matches first, then new players, and last those who were cut off.
func (c *countedConn) admit(app string, priority hub.Priority) *pipe.Error {
	a := c.admission
	a.mu.Lock()
	defer a.mu.Unlock()
	most := a.most
	if priority == hub.Returning {
		most += (a.most + 9) / 10
	}
	if a.admitted >= most {
		return a.refuse(limitflag.Connections, "the relay is full, with %d connections", a.most)
	}
	share := a.share()
	if priority == hub.Joining {
		share = (share + 100) / 2
	}
	if priority < hub.Returning && a.holds(app, share) {
		return a.refuse(limitflag.AppShare, "this app has its share of the relay's capacity, and the rest is kept for others")
	}
	c.app = app
	c.waiting.Leave()
	a.admitted++
	a.byApp[app]++
	return nil
}

func (c *countedConn) leave() {
	c.waiting.Leave()
	a := c.admission
	a.mu.Lock()
	defer a.mu.Unlock()
	a.byAddress.Remove(c.addr)
	if c.app != "" {
		a.admitted--
		a.byApp[c.app]--
	}
}

func (a *admission) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.admitted
}

func (a *admission) holds(app string, share int) bool {
	return share < 100 && a.byApp[app]*100 >= share*a.capacity
}

// placement tells the broker where new matches fit. Rooms are not refused at their share, as their games cannot go
// elsewhere, so what they hold beyond it is added to the capacity.
func (a *admission) placement(roomConnections int) (capacity int, atShare []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	share := a.share()
	for app := range a.byApp {
		if a.holds(app, share) {
			atShare = append(atShare, app)
		}
	}
	if share == 100 {
		return a.capacity, atShare
	}
	return a.capacity + max(0, roomConnections-share*a.capacity/100), atShare
}

func (a *admission) share() int {
	if a.fleetApps > 1 || a.fleetApps == 1 && a.hasRooms {
		return cmp.Or(a.appShare, defaultAppShare)
	}
	return cmp.Or(a.appShare, 100)
}

// expectApps takes the number of apps that the broker has keys for.
func (a *admission) expectApps(count int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fleetApps = count
}

func (a *admission) refuse(name, format string, args ...any) *pipe.Error {
	a.refused.By(name)
	return overLimit(name, fmt.Sprintf(format, args...))
}

func overLimit(name, why string) *pipe.Error {
	return &pipe.Error{Reason: pipe.ErrLimitReached, Message: why + " (--" + name + ")", Temporary: true}
}
