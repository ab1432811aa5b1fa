package broker

import (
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
