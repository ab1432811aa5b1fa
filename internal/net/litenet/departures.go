package litenet

import (
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
	"github.com/culvert/culvert/internal/util/fifo"
)

const (
	departureMemory = 5 * time.Second // longer than a datagram wanders
	maxDepartures   = 512
)

// departures remembers the latest connections to have ended, so that a late copy of a request does not open a
// connection with nobody behind it, and a successor at the same address gets another number.
type departures struct {
	byAddr map[netip.AddrPort]departure
	order  fifo.Queue[netip.AddrPort]
}

type departure struct {
	identity wire.Identity
	at       time.Time
}

func (d *departures) add(now time.Time, addr netip.AddrPort, identity wire.Identity) {
	if d.byAddr == nil {
		d.byAddr = map[netip.AddrPort]departure{}
	}
	if _, known := d.byAddr[addr]; !known {
		if d.order.Len() == maxDepartures {
			delete(d.byAddr, d.order.Pop())
		}
		d.order.Push(addr)
	}
	d.byAddr[addr] = departure{identity, now}
}

func (d *departures) find(now time.Time, addr netip.AddrPort) (wire.Identity, bool) {
	last, known := d.byAddr[addr]
	return last.identity, known && now.Sub(last.at) < departureMemory
}
