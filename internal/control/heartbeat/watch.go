package heartbeat

import (
	"context"
	"net/http"
	"time"

	"github.com/culvert/culvert/internal/util/backoff"
	"github.com/culvert/culvert/internal/util/wait"
)

const (
	// WatchPath is where a relay keeps a request open, to be given its orders at once.
	WatchPath = "/v1/relays/watch"
	// WatchTime is the longest that a broker holds that request. It is well under what a proxy allows.
	WatchTime = 5 * time.Second
)

// WatchRequest waits until a run of a relay has an order whose serial is above After.
type WatchRequest struct {
	RelayID string `json:"relayId"`
	Run     string `json:"run"`
	After   uint64 `json:"after,omitempty"`
}

// WatchReply has no orders if the time ran out. Otherwise it has all that are unconfirmed, old and new, since a relay
// that obeys one takes every earlier one for done.
type WatchReply struct {
	Orders []Order `json:"orders,omitempty"`
}

var watchBackoff = backoff.Exponential{First: 25 * time.Millisecond, Max: Interval}

// watch passes orders to Run until ctx ends. Heartbeats carry the same orders, so its failures cost only time.
func (l *Loop) watch(ctx context.Context, request WatchRequest) {
	for retries := 0; ctx.Err() == nil; {
		began := time.Now()
		orders, err := l.awaitOrders(ctx, request)
		if len(orders) > 0 && orders[len(orders)-1].Serial > request.After {
			request.After, retries = orders[len(orders)-1].Serial, 0
			select {
			case l.pushed <- orders:
			case <-ctx.Done():
			}
			continue
		}
		if time.Since(began) >= Interval {
			retries = 0
			continue
		}
		if retries == 0 {
			l.log.Debug("the broker did not hold the request for orders, so they come with heartbeats", "error", err)
		}
		_ = wait.Sleep(ctx, watchBackoff.Step(retries)) // the loop sees the context end
		retries++
	}
}

func (l *Loop) awaitOrders(ctx context.Context, request WatchRequest) ([]Order, error) {
	ctx, cancel := context.WithTimeout(ctx, WatchTime+timeout)
	defer cancel()
	var reply WatchReply
	if err := l.broker.Do(ctx, http.MethodPost, WatchPath, *l.credential.Load(), request, &reply); err != nil {
		return nil, err
	}
	return reply.Orders, nil
}
