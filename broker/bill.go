package broker

import (
	"context"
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

// bill charges one request's work to its account, before that work is done. A nil bill, the operator's, refuses nothing.
type bill struct {
	quotas   *quotas
	account  account
	quota    *quota
	requests int
}

type billKey struct{}

func withBill(ctx context.Context, b *bill) context.Context {
	return context.WithValue(ctx, billKey{}, b)
}

func billOf(ctx context.Context) *bill {
	b, _ := ctx.Value(billKey{}).(*bill)
	return b
}

func (b *bill) addRequests(n int) error {
	if b == nil || n <= 0 {
		return nil
	}
	b.requests += n
	bucket := b.quota.requests
	if bucket.AllowN(time.Now(), n) {
		return nil
	}
	wait := (float64(b.requests) - bucket.Tokens()) / float64(bucket.Limit()) // a retry pays for it all again
	return b.quotas.refuse(b.account, flagAppRequests, wait,
		"%d requests or tickets a second", b.quotas.limits.MaxAppRequestsPerSecond)
}

// addRead charges for a record's rules, which every request on that match decodes or copies.
func (b *bill) addRead(match store.Match) error {
	return b.addRequests(len(match.Rules.List) / rulesPerRequest)
}

// addTicket charges for the longer life that a token gives a match. Charging for new matches alone would let an app
// fill the store by keeping old ones.
func (b *bill) addTicket(match store.Match, ttl time.Duration) error {
	left := max(time.Until(match.Expires), 0)
	return b.addStorage(match, (ttl+forgetAfter-left)*time.Duration(1+len(match.Rules.List)/rulesPerMatch))
}

// addStorage spares a match with players, since relays bound those, and spares players who are getting back in.
func (b *bill) addStorage(match store.Match, life time.Duration) error {
	if b == nil || b.account.renewals || match.Occupied() || life < time.Second {
		return nil
	}
	bucket := b.quota.matchSeconds
	seconds := min(int(life.Seconds()), bucket.Burst())
	if bucket.AllowN(time.Now(), seconds) {
		return nil
	}
	wait := (float64(seconds) - bucket.Tokens()) / float64(bucket.Limit())
	return b.quotas.refuse(b.account, flagAppMatches, wait,
		"%d new or empty matches a second", b.quotas.limits.MaxAppMatchesPerSecond)
}

// hasItsShare reports whether the app may add nothing to a relay's orders. Moves are the broker's own doing.
func (b *bill) hasItsShare(waiting []heartbeat.Order, next heartbeat.Order) bool {
	if b == nil || next.Action == heartbeat.Move {
		return false
	}
	own := 0
	for i := range waiting {
		if waiting[i].Match.App == b.account.app && waiting[i].Action != heartbeat.Move {
			own++
		}
	}
	return own >= b.quotas.limits.MaxAppOrders
}

func (b *bill) refuseOrder() error {
	return b.quotas.refuse(b.account, flagAppOrders, heartbeat.Interval.Seconds(),
		"%d kicks, mutes, ends and lookups waiting for one relay", b.quotas.limits.MaxAppOrders)
}

// billedBody charges for bytes as they come, which bounds the memory that an app's unfinished bodies hold.
type billedBody struct {
	io.ReadCloser
	bill    *bill
	unpaid  int
	refusal error
}

func (b *billedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.unpaid += n
	if b.refusal = b.bill.addRequests(b.unpaid / bytesPerRequest); b.refusal != nil {
		return 0, b.refusal
	}
	b.unpaid %= bytesPerRequest
	return n, err
}
