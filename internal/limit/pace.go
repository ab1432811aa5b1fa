package limit

import (
	"cmp"
	"net/netip"
	"runtime"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// refill is how long an emptied bucket takes to fill.
const refill = 2 * time.Second

// Pace bounds how fast handshakes begin, and so the processor time that newcomers can take from those playing.
// It is safe for concurrent use.
type Pace struct {
	perAddress           PerAddress
	refused              Refused
	name, namePerAddress string

	mu      sync.Mutex
	all     *rate.Limiter
	clients *Buckets[netip.Prefix] // only those let through lately, so the overall rate bounds it
}

// NewPace allows perSecond in all. An address may begin at once as many as it may hold, and then at most a quarter of
// the overall rate, so that it cannot keep the others out. Exempt addresses count for neither.
func NewPace(perSecond int, perAddress PerAddress, refused Refused) *Pace {
	return &Pace{
		perAddress: perAddress, refused: refused, name: HandshakesPerSecond, namePerAddress: HandshakesPerAddress,
		all:     rate.NewLimiter(rate.Limit(perSecond), perSecond*int(refill/time.Second)),
		clients: NewBuckets[netip.Prefix](min(float64(perAddress.Most)/refill.Seconds(), float64(perSecond)/4), perAddress.Most),
	}
}

// NewHTTPPace is for the TLS handshakes of an HTTP port. A perSecond of zero means the default.
func NewHTTPPace(perSecond int, perAddress PerAddress, refused Refused) *Pace {
	p := NewPace(cmp.Or(perSecond, defaultPace()), perAddress, refused)
	p.name, p.namePerAddress = HTTPHandshakesPerSecond, HTTPHandshakesPerSecond
	return p
}

// defaultPace is about a quarter of what the processors can do.
func defaultPace() int { return 250 * runtime.GOMAXPROCS(0) }

// Allow counts a handshake, or names the limit that refuses it. A nil Pace allows all.
func (p *Pace) Allow(now time.Time, addr netip.Addr) (refusedBy string) {
	if p == nil || !p.perAddress.binds(addr) {
		return ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	client := Client(addr)
	switch {
	case p.clients.Tokens(now, client) < 1:
		refusedBy = p.namePerAddress
	case !p.all.AllowN(now, 1):
		refusedBy = p.name
	default:
		p.clients.Of(now, client).AllowN(now, 1)
		return ""
	}
	p.refused.By(refusedBy)
	return refusedBy
}
