// Package requestrate limits how often each client may call the routes that take no key.
package requestrate

import (
	"math"
	"net/http"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

// Config is the allowance of each client.
type Config struct {
	// PerSecond is the steady rate of requests. Zero or less means no limit.
	PerSecond float64
	// Burst is how many requests may come at once, and is at least 1.
	Burst int
	// TrustedProxies are the peers whose X-Forwarded-For is believed.
	TrustedProxies []netip.Prefix
	// Flag is what a refusal says to raise.
	Flag string
	// Refused, if set, is called at each refusal.
	Refused func()
}

// Limiter is safe for concurrent use.
type Limiter struct {
	config  Config
	clients *Buckets[netip.Prefix]
}

// New returns a limiter that has seen no client.
func New(config Config) *Limiter {
	config.Burst = max(config.Burst, 1)
	return &Limiter{config: config, clients: NewBuckets[netip.Prefix](config.PerSecond, config.Burst)}
}

// Check counts a request against its client. Its error is an *api.Error with status 429.
func (l *Limiter) Check(r *http.Request) error { return l.CheckIf(r, true) }

// CheckIf refuses any request of a client that is over its limit, but counts this one only if told to.
func (l *Limiter) CheckIf(r *http.Request, counts bool) error {
	if l.config.PerSecond <= 0 {
		return nil
	}
	client := netaddr.Client(netaddr.Origin(r, l.config.TrustedProxies))
	allowance, now := l.clients.Of(client), time.Now()
	if counts && allowance.AllowN(now, 1) || !counts && allowance.TokensAt(now) >= 1 {
		return nil
	}
	if l.config.Refused != nil {
		l.config.Refused()
	}
	refusal := reply.Refuse(http.StatusTooManyRequests, pipe.ErrRateLimited,
		"%s is over the limit of %g requests a second (%d at once): try again shortly, raise --%s, "+
			"or if that address is a proxy, add it to the trusted proxies",
		client, l.config.PerSecond, l.config.Burst, l.config.Flag)
	seconds := math.Ceil((1 - allowance.TokensAt(now)) / l.config.PerSecond)
	refusal.RetryAfter = time.Duration(min(max(seconds, 1), time.Hour.Seconds())) * time.Second
	return refusal
}
