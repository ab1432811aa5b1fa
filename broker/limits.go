package broker

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

// Limits keep one app, or one address, from using up a broker. Zero means the default. A request past one is
// refused with 429. Rooms count as one app, and each broker of a fleet counts for itself.
type Limits struct {
	// MaxAppRequestsPerSecond is 2,000 by default, after 30 seconds' worth at once. Each ticket and each KiB of a
	// body counts as a request. An app's players have as much again, to renew.
	MaxAppRequestsPerSecond int
	// MaxAppRequestsInProgress is 1,000 by default. An app's players have as many again.
	MaxAppRequestsInProgress int
	// MaxAppMatchesPerSecond is 200 new matches by default, after a minute's worth at once. Keeping an empty match
	// for another 15 minutes counts as making one.
	MaxAppMatchesPerSecond int
	// MaxAppOrders is how many of an app's kicks, mutes, ends and lookups may wait for one relay: 1,024 by
	// default, of the 2,048 that all apps share.
	MaxAppOrders int
	// AddressLimitScale multiplies the limits by address on routes that take no key. It is 1 by default.
	AddressLimitScale float64
}

// The flags that refusals and their metric name.
const (
	flagAppRequests   = "max-app-requests-per-second"
	flagAppInProgress = "max-app-requests-in-progress"
	flagAppMatches    = "max-app-matches-per-second"
	flagAppOrders     = "max-app-orders"
	flagAddressScale  = "address-limit-scale"
)

// maxAddressScale is as good as no limit, and keeps a burst within an int.
const maxAddressScale = 100_000

func (l Limits) check() error {
	switch {
	case min(l.MaxAppRequestsPerSecond, l.MaxAppRequestsInProgress, l.MaxAppMatchesPerSecond, l.MaxAppOrders) < 0:
		return errors.New("a limit on apps is negative: give a positive value, or 0 for the default")
	case l.MaxAppOrders > maxOrders:
		return fmt.Errorf("--%s cannot be over %d", flagAppOrders, maxOrders)
	case l.AddressLimitScale < 0 || l.AddressLimitScale > maxAddressScale || math.IsNaN(l.AddressLimitScale):
		return fmt.Errorf("--%s is out of range: give a factor of up to %d, or 0 for the default", flagAddressScale, maxAddressScale)
	}
	return nil
}

func (l Limits) withDefaults() Limits {
	return Limits{
		MaxAppRequestsPerSecond:  cmp.Or(l.MaxAppRequestsPerSecond, 2000),
		MaxAppRequestsInProgress: cmp.Or(l.MaxAppRequestsInProgress, 1000),
		MaxAppMatchesPerSecond:   cmp.Or(l.MaxAppMatchesPerSecond, 200),
		MaxAppOrders:             cmp.Or(l.MaxAppOrders, maxOrders/2),
		AddressLimitScale:        cmp.Or(l.AddressLimitScale, 1),
	}
}

func (b *Broker) limitAddresses(scale float64, proxies []netip.Prefix) {
	allow := func(perSecond, burst float64) *addressLimit {
		clients := limit.NewBuckets[netip.Prefix](perSecond*scale, max(int(burst*scale), 1))
		return &addressLimit{clients: clients, proxies: proxies, refused: b.metrics.refusals.Count}
	}
	// The bursts let a LAN party of 200 behind one address start, or lose its relay, all at once.
	b.strangers, b.renewers, b.lookups, b.checkers = allow(20, 1000), allow(1000, 5000), allow(2, 400), allow(100, 200)
	b.guessers = allow(1, 20)
}

// limited is for a route that takes no key.
func limited(limiter *addressLimit, serve route) route {
	return func(r *http.Request) (any, error) {
		if err := limiter.Check(r); err != nil {
			return nil, err
		}
		return serve(r)
	}
}

// addressLimit is how often each client may call routes that take no key. It is safe for concurrent use.
type addressLimit struct {
	clients *limit.Buckets[netip.Prefix]
	proxies []netip.Prefix // whose X-Forwarded-For is believed
	refused limitflag.Refused
}

// Check counts a request against its client. Its error is an *api.Error with status 429.
func (l *addressLimit) Check(r *http.Request) error { return l.CheckIf(r, true) }

// CheckIf refuses any request of a client that is over its limit, but counts this one only if told to.
func (l *addressLimit) CheckIf(r *http.Request, counts bool) error {
	client, now := limit.Client(netaddr.Origin(r, l.proxies)), time.Now()
	allowance := l.clients.Of(now, client)
	allowed := allowance.TokensAt(now) >= 1
	if counts {
		allowed = allowance.AllowN(now, 1)
	}
	if allowed {
		return nil
	}
	l.refused.By(flagAddressScale)
	perSecond := float64(allowance.Limit())
	refusal := reply.Refuse(http.StatusTooManyRequests, pipe.ErrRateLimited,
		"%s is over the limit of %g requests a second (%d at once): try again shortly, raise --%s, "+
			"or if that address is a proxy, add it to the trusted proxies",
		client, perSecond, allowance.Burst(), flagAddressScale)
	seconds := math.Ceil((1 - allowance.TokensAt(now)) / perSecond)
	refusal.RetryAfter = time.Duration(min(max(seconds, 1), time.Hour.Seconds())) * time.Second
	return refusal
}
