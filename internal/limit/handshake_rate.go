package limit

import (
	"cmp"
	"net/netip"
	"runtime"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/limit/limitflag"
)

// refill is how long an emptied bucket takes to fill.
const refill = 2 * time.Second

// HandshakeRate bounds how fast handshakes begin, and so the processor time that newcomers can take from those playing.
// It is safe for concurrent use.
type HandshakeRate struct {
	perAddress           PerAddress
	refused              limitflag.Refused
	name, namePerAddress string

	mu      sync.Mutex
	all     *rate.Limiter
	clients *Buckets[netip.Prefix] // only those let through lately, so the overall rate bounds it
}

// NewHandshakeRate allows perSecond in all. An address may begin at once as many as it may hold, and then at most a quarter of
// the overall rate, so that it cannot keep the others out. Exempt addresses count for neither.
func NewHandshakeRate(perSecond int, perAddress PerAddress, refused limitflag.Refused) *HandshakeRate {
	return &HandshakeRate{
		perAddress: perAddress, refused: refused, name: limitflag.HandshakesPerSecond, namePerAddress: limitflag.HandshakesPerAddress,
		all:     rate.NewLimiter(rate.Limit(perSecond), perSecond*int(refill/time.Second)),
		clients: NewBuckets[netip.Prefix](min(float64(perAddress.Most)/refill.Seconds(), float64(perSecond)/4), perAddress.Most),
	}
}

// NewHTTPHandshakeRate is for the TLS handshakes of an HTTP port. A perSecond of zero means the default.
func NewHTTPHandshakeRate(perSecond int, perAddress PerAddress, refused limitflag.Refused) *HandshakeRate {
	r := NewHandshakeRate(cmp.Or(perSecond, defaultHandshakeRate()), perAddress, refused)
	r.name, r.namePerAddress = limitflag.HTTPHandshakesPerSecond, limitflag.HTTPHandshakesPerSecond
	return r
}

// defaultHandshakeRate is about a quarter of what the processors can do.
func defaultHandshakeRate() int { return 250 * runtime.GOMAXPROCS(0) }

// Allow counts a handshake, or names the limit that refuses it. A nil HandshakeRate allows all.
func (r *HandshakeRate) Allow(now time.Time, addr netip.Addr) (refusedBy string) {
	if r == nil || !r.perAddress.binds(addr) {
		return ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	client := Client(addr)
	switch {
	case r.clients.Tokens(now, client) < 1:
		refusedBy = r.namePerAddress
	case !r.all.AllowN(now, 1):
		refusedBy = r.name
	default:
		r.clients.Of(now, client).AllowN(now, 1)
		return ""
	}
	r.refused.By(refusedBy)
	return refusedBy
}
