// Package clientlimit limits how often each client may call the routes that take no key.
package clientlimit

import (
	"math"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/reply"
	"github.com/culvert/culvert/pipe"
)

// generationSize bounds memory at twice this many clients, about 10 MB.
const generationSize = 1 << 15

// Config is the allowance of each client.
type Config struct {
	// PerSecond is the steady rate of requests. Zero or less means no limit.
	PerSecond float64
	// Burst is how many requests may come at once, and is at least 1.
	Burst int
	// TrustedProxies are the peers whose X-Forwarded-For is believed.
	TrustedProxies []netip.Prefix
}

// Limiter is safe for concurrent use.
type Limiter struct {
	config Config

	mu sync.Mutex
	// When recent fills it replaces older, whose clients are forgotten. A full table so never refuses a newcomer,
	// and only a client that was silent while a whole generation of others called gets a fresh allowance.
	recent, older map[netip.Prefix]*rate.Limiter
}

// New returns a limiter that has seen no client.
func New(config Config) *Limiter {
	config.Burst = max(config.Burst, 1)
	return &Limiter{config: config, recent: map[netip.Prefix]*rate.Limiter{}}
}

// Check counts a request against its client. Its error is an *api.Error with status 429.
func (l *Limiter) Check(r *http.Request) error { return l.CheckIf(r, true) }

// CheckIf refuses any request of a client that is over its limit, but counts this one only if told to.
func (l *Limiter) CheckIf(r *http.Request, counts bool) error {
	if l.config.PerSecond <= 0 {
		return nil
	}
	client := clientOf(r, l.config.TrustedProxies)
	allowance, now := l.allowanceOf(client), time.Now()
	if counts && allowance.AllowN(now, 1) || !counts && allowance.TokensAt(now) >= 1 {
		return nil
	}
	refusal := reply.Refuse(http.StatusTooManyRequests, pipe.ErrRateLimited,
		"%s is over the limit of %g requests a second (%d at once): try again shortly, "+
			"or if that address is a proxy, add it to the trusted proxies", client, l.config.PerSecond, l.config.Burst)
	seconds := math.Ceil((1 - allowance.TokensAt(now)) / l.config.PerSecond)
	refusal.RetryAfter = time.Duration(min(max(seconds, 1), time.Hour.Seconds())) * time.Second
	return refusal
}

func (l *Limiter) allowanceOf(client netip.Prefix) *rate.Limiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	if allowance := l.recent[client]; allowance != nil {
		return allowance
	}
	allowance := l.older[client]
	if allowance == nil {
		allowance = rate.NewLimiter(rate.Limit(l.config.PerSecond), l.config.Burst)
	}
	if len(l.recent) == generationSize {
		l.recent, l.older = map[netip.Prefix]*rate.Limiter{}, l.recent
	}
	l.recent[client] = allowance
	return allowance
}
