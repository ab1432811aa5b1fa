package broker

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

const (
	// requestBurstSeconds lets, by default, a full relay's players renew six pipes each at once.
	requestBurstSeconds = 30
	// minRequestBurst lets the largest request through, however low the rate is set.
	minRequestBurst = 2500
	// matchBurstSeconds lets, by default, a relay be filled at once with matches of one player.
	matchBurstSeconds = 60
	// playerShares is how many players it takes to use up their app's renewals.
	playerShares = 200
)

// account is whose allowance a request uses. Players are apart from their game's servers, which they must not starve.
type account struct {
	app      string
	renewals bool
}

// quota is what an account has left.
type quota struct {
	requests *rate.Limiter
	// matchSeconds is counted in seconds for which the store keeps an empty match.
	matchSeconds *rate.Limiter
	inProgress   chan struct{}
}

type playerInMatch struct{ instance, player string }

// quotas holds every account's. Only an API key or a renewal secret names an app, so the operator bounds their number.
type quotas struct {
	limits  Limits
	metrics metrics
	players *limit.Buckets[playerInMatch]

	mu        sync.Mutex
	byAccount map[account]*quota
}

func newQuotas(limits Limits, m metrics) *quotas {
	share := max(float64(limits.MaxAppRequestsPerSecond)/playerShares, 1)
	return &quotas{
		limits: limits, metrics: m, byAccount: map[account]*quota{},
		players: limit.NewBuckets[playerInMatch](share, burstOf(share, requestBurstSeconds)),
	}
}

// burstOf does not overflow for an operator who lifts a limit with a row of nines.
func burstOf(perSecond, seconds float64) int { return int(min(perSecond*seconds, math.MaxInt/2)) }

func (q *quotas) of(a account) *quota {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byAccount[a] == nil {
		requests := float64(q.limits.MaxAppRequestsPerSecond)
		matchSeconds := float64(q.limits.MaxAppMatchesPerSecond) * usualMatchLife.Seconds()
		q.byAccount[a] = &quota{
			requests:     rate.NewLimiter(rate.Limit(requests), max(burstOf(requests, requestBurstSeconds), minRequestBurst)),
			matchSeconds: rate.NewLimiter(rate.Limit(matchSeconds), burstOf(matchSeconds, matchBurstSeconds)),
			inProgress:   make(chan struct{}, q.limits.MaxAppRequestsInProgress),
		}
	}
	return q.byAccount[a]
}

// meteredRoute is a route that charges for its work.
type meteredRoute func(*http.Request, *usage) (any, error)

// serve runs a route at an account's expense.
func (q *quotas) serve(r *http.Request, a account, serve meteredRoute) (any, error) {
	use := &usage{quotas: q, account: a, quota: q.of(a)}
	select {
	case use.quota.inProgress <- struct{}{}:
		defer func() { <-use.quota.inProgress }()
	default:
		return nil, q.refuse(a, flagAppInProgress, 1, "%d requests in progress", q.limits.MaxAppRequestsInProgress)
	}
	if err := use.addRequests(1); err != nil {
		return nil, err
	}
	body := &meteredBody{ReadCloser: r.Body, use: use}
	r = new(*r) // a handler must not change the server's request
	r.Body = body
	answer, err := serve(r, use)
	if body.refusal != nil {
		return nil, body.refusal // the route saw only a body that broke off
	}
	return answer, err
}

// serveRenewal also holds each player to a share, so that one cannot keep the others from renewing.
func (q *quotas) serveRenewal(r *http.Request, g grant.Grant, serve meteredRoute) (any, error) {
	a := account{app: g.Match.App, renewals: true}
	if share := q.players.Of(time.Now(), playerInMatch{g.Match.Instance, g.Player}); !share.Allow() {
		return nil, q.refuse(a, flagAppRequests, 1, "%g renewals a second for one player", share.Limit())
	}
	return q.serve(r, a, serve)
}

func (q *quotas) refuse(a account, flag string, waitSeconds float64, format string, args ...any) *api.Error {
	q.metrics.refusals.Count(flag)
	refusal := reply.Refuse(http.StatusTooManyRequests, pipe.ErrRateLimited,
		"app %q is over its limit of %s: try again shortly, or raise the broker's --%s", a.app, fmt.Sprintf(format, args...), flag)
	refusal.RetryAfter = time.Duration(max(math.Ceil(waitSeconds), 1)) * time.Second
	return refusal
}

// keyed is for a route that takes an API key.
func (b *Broker) keyed(serve meteredRoute) route {
	return func(r *http.Request) (any, error) {
		app, err := b.appOf(r)
		if err != nil {
			return nil, err
		}
		return b.quotas.serve(r, account{app: app}, serve)
	}
}

const (
	// These take about as much work as one ticket.
	bytesPerRequest, rulesPerRequest = 1 << 10, 100
	// listBytesPerRequest is as much work, in a hearing table that is rewritten.
	listBytesPerRequest = 4 << 10
	// lookupRequests pays for polling the store, and keeps one app's snapshots from filling it.
	lookupRequests = 10

	// usualMatchLife is how long the store keeps a match that nobody joins.
	usualMatchLife = api.DefaultTTL + forgetAfter
	// rulesPerMatch take about as much of the store as a match does.
	rulesPerMatch = 10
	// listBytesPerMatch do too.
	listBytesPerMatch = 1 << 10
)

// usage charges one request's work to its account, before that work is done. The operator's is nil, and refuses nothing.
type usage struct {
	quotas   *quotas
	account  account
	quota    *quota
	requests int
}

// whileIdle gives up the request's place among those in progress for the time of a wait.
func (u *usage) whileIdle(wait func()) {
	<-u.quota.inProgress
	defer func() { u.quota.inProgress <- struct{}{} }()
	wait()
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
	return u.addRequests(match.Rules.Weight() / rulesPerRequest)
}

// addTicket charges for the longer life that a token gives a match. Charging for new matches alone would let an app
// fill the store by keeping old ones.
func (u *usage) addTicket(match store.Match, ttl time.Duration) error {
	left := max(time.Until(match.Expires), 0)
	return u.addStorage(match, (ttl+forgetAfter-left)*time.Duration(1+match.Rules.Weight()/rulesPerMatch+match.HearingSize/listBytesPerMatch))
}

// addLists charges for the whole table, which a write reads and stores again, and for keeping the new lists.
func (u *usage) addLists(match store.Match, lists grant.Lists) error {
	if err := u.addRequests(match.HearingSize / listBytesPerRequest); err != nil {
		return err
	}
	return u.addStorage(match, time.Duration(lists.Size())*usualMatchLife/listBytesPerMatch)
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
		"%d kicks, mutes, lists, ends and lookups waiting for one relay", u.quotas.limits.MaxAppOrders)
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
