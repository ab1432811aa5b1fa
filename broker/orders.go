package broker

import (
	"context"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/reply"
)

// maxOrders is how many one relay may have waiting, which is about a second's worth.
const maxOrders = 2048

// orderFor is order for the relay that holds a match. The serial is 0 if that run is not alive.
func (f *fleet) orderFor(ctx context.Context, use *usage, match store.Match, order heartbeat.Order) (serial uint64, _ error) {
	order.Match = heartbeat.NewMatch(match.Match, 0)
	relay, err := f.order(ctx, use, match.RelayID, match.Run, order)
	return relay.LastOrder, err
}

// order queues an order in the relay's record, where any broker finds it at the next heartbeat. It returns
// that record, whose LastOrder is the order's serial, or the zero value if the run is not alive. Should the run come
// back, it reports all that it holds, and is corrected then.
func (f *fleet) order(ctx context.Context, use *usage, id, run string, order heartbeat.Order) (store.Relay, error) {
	now := time.Now()
	var full, overShare bool
	relay, err := f.store.UpdateRelay(ctx, id, func(relay store.Relay) store.Relay {
		full, overShare = len(relay.Orders) >= maxOrders, alive(now, relay) && use.atOrderLimit(relay.Orders, order)
		if full || overShare || relay.Run != run || !alive(now, relay) {
			return store.Relay{}
		}
		relay.LastOrder = grant.Rise(now, relay.LastOrder)
		order.Serial = relay.LastOrder
		relay.Orders = append(slices.Clip(relay.Orders), order)
		return withPendingDrain(relay)
	})
	if overShare {
		return store.Relay{}, use.refuseOrder()
	}
	if full {
		return store.Relay{}, reply.TryAgain(api.ErrUnavailable, "relay %q has %d orders waiting: try again shortly", id, maxOrders)
	}
	return relay, err
}

// withPendingDrain keeps new matches off a relay from the moment that it is told to drain.
func withPendingDrain(relay store.Relay) store.Relay {
	draining := slices.ContainsFunc(relay.Orders, func(o heartbeat.Order) bool { return o.Action == heartbeat.Drain })
	if draining && relay.State == heartbeat.Ready {
		relay.State = heartbeat.Draining
	}
	return relay
}
