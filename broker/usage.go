package broker

import (
	"io"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

const (
	// These take about as much work as one ticket.
	bytesPerRequest, rulesPerRequest = 1 << 10, 100
	// lookupRequests pays for polling the store, and keeps one app's snapshots from filling it.
	lookupRequests = 10

	// usualMatchLife is how long the store keeps a match that nobody joins.
	usualMatchLife = api.DefaultTTL + forgetAfter
	// rulesPerMatch take about as much of the store as a match does.
	rulesPerMatch = 10
)

// usage charges one request's work to its account, before that work is done. The operator's is nil, and refuses nothing.
type usage struct {
	quotas   *quotas
	account  account
	quota    *quota
	requests int
}

func (u *usage) addRequests(n int) error {
	if u == nil || n <= 0 {
		return nil
	}
	u.requests += n
	bucket := u.quota.requests
	if bucket.AllowN(time.Now(), n) {
		return nil
	}
	wait := (float64(u.requests) - bucket.Tokens()) / float64(bucket.Limit()) // a retry pays for it all again
	return u.quotas.refuse(u.account, flagAppRequests, wait,
		"%d requests or tickets a second", u.quotas.limits.MaxAppRequestsPerSecond)
}

// addRead charges for a record's rules, which every request on that match decodes or copies.
func (u *usage) addRead(match store.Match) error {
	return u.addRequests(len(match.Rules.List) / rulesPerRequest)
}

// addTicket charges for the longer life that a token gives a match. Charging for new matches alone would let an app
// fill the store by keeping old ones.
func (u *usage) addTicket(match store.Match, ttl time.Duration) error {
	left := max(time.Until(match.Expires), 0)
	return u.addStorage(match, (ttl+forgetAfter-left)*time.Duration(1+len(match.Rules.List)/rulesPerMatch))
}

// addStorage spares a match with players, since relays bound those, and spares players who are getting back in.
func (u *usage) addStorage(match store.Match, life time.Duration) error {
	if u == nil || u.account.renewals || match.Occupied() || life < time.Second {
		return nil
	}
	bucket := u.quota.matchSeconds
	seconds := min(int(life.Seconds()), bucket.Burst())
	if bucket.AllowN(time.Now(), seconds) {
		return nil
	}
	wait := (float64(seconds) - bucket.Tokens()) / float64(bucket.Limit())
	return u.quotas.refuse(u.account, flagAppMatches, wait,
		"%d new or empty matches a second", u.quotas.limits.MaxAppMatchesPerSecond)
}

// atOrderLimit reports whether the app may add nothing to a relay's orders. Moves are the broker's own doing.
func (u *usage) atOrderLimit(waiting []heartbeat.Order, next heartbeat.Order) bool {
	if u == nil || next.Action == heartbeat.Move {
		return false
	}
	own := 0
	for i := range waiting {
		if waiting[i].Match.App == u.account.app && waiting[i].Action != heartbeat.Move {
			own++
		}
	}
	return own >= u.quotas.limits.MaxAppOrders
}

func (u *usage) refuseOrder() error {
	return u.quotas.refuse(u.account, flagAppOrders, heartbeat.Interval.Seconds(),
		"%d kicks, mutes, ends and lookups waiting for one relay", u.quotas.limits.MaxAppOrders)
}

// meteredBody charges for bytes as they come, which bounds the memory that an app's unfinished bodies hold.
type meteredBody struct {
	io.ReadCloser
	use     *usage
	unpaid  int
	refusal error
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.unpaid += n
	if b.refusal = b.use.addRequests(b.unpaid / bytesPerRequest); b.refusal != nil {
		return 0, b.refusal
	}
	b.unpaid %= bytesPerRequest
	return n, err
}
