package limit

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/clientaddr"
)

// refill is how long an emptied bucket takes to fill.
const refill = 2 * time.Second

// Pace bounds how fast handshakes begin, and so the processor time that newcomers can take from those playing.
// It is safe for concurrent use.
type Pace struct {
	perAddress PerAddress
	refused    Refused

	mu      sync.Mutex
	all     *rate.Limiter
	clients map[netip.Prefix]*rate.Limiter // only those let through lately, so the overall rate bounds it
	sweptAt time.Time
}

// NewPace allows perSecond in all. An address may begin at once as many as it may hold, and then at most a quarter of
// the overall rate, so that it cannot keep the others out. Exempt addresses count for neither.
func NewPace(perSecond int, perAddress PerAddress, refused Refused) *Pace {
	return &Pace{
		perAddress: perAddress, refused: refused,
		all:     rate.NewLimiter(rate.Limit(perSecond), perSecond*int(refill/time.Second)),
		clients: map[netip.Prefix]*rate.Limiter{},
	}
}

// Allow counts a handshake, or names the limit that refuses it. A nil Pace allows all.
func (p *Pace) Allow(now time.Time, addr netip.Addr) (refusedBy string) {
	if p == nil || !p.perAddress.binds(addr) {
		return ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sweep(now)
	client := clientaddr.Client(addr)
	own := p.clients[client]
	if own == nil {
		own = rate.NewLimiter(min(rate.Limit(float64(p.perAddress.Most)/refill.Seconds()), p.all.Limit()/4), p.perAddress.Most)
	}
	switch {
	case own.TokensAt(now) < 1:
		refusedBy = HandshakesPerAddress
	case !p.all.AllowN(now, 1):
		refusedBy = HandshakesPerSecond
	default:
		own.AllowN(now, 1)
		p.clients[client] = own
		return ""
	}
	p.refused.By(refusedBy)
	return refusedBy
}

func (p *Pace) sweep(now time.Time) {
	if now.Sub(p.sweptAt) >= refill {
		p.sweptAt = now
		maps.DeleteFunc(p.clients, func(_ netip.Prefix, own *rate.Limiter) bool {
			return own.TokensAt(now) >= float64(own.Burst())
		})
	}
}
