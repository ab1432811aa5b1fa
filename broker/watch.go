package broker

import (
	"context"
	"net/http"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

// watch holds a relay's request until there are orders for it. The request also shows at once when the relay's
// process ends, because its system then closes the connection.
func (b *Broker) watch(r *http.Request) (any, error) {
	var request heartbeat.WatchRequest
	if err := b.readFromRelay(r, &request); err != nil {
		return nil, err
	}
	if pipe.CheckName(request.RelayID) != nil || pipe.CheckName(request.Run) != nil {
		return nil, reply.Invalid("relayId and run must be those of the relay's heartbeats")
	}
	orders, err := b.fleet.awaitOrders(r.Context(), request, b.watchTime)
	switch {
	case r.Context().Err() == nil:
		return heartbeat.WatchReply{Orders: orders}, err
	case b.fleet.lifetime.Err() == nil:
		b.fleet.checkBroken(request.RelayID, request.Run)
	}
	return nil, reply.TryAgain(api.ErrUnavailable, "the request was cut off, or the broker is stopping: ask again")
}

// awaitOrders returns none if the time runs out or ctx ends.
func (f *fleet) awaitOrders(ctx context.Context, request heartbeat.WatchRequest, most time.Duration) ([]heartbeat.Order, error) {
	changed, cancel := f.notices.subscribe(request.RelayID)
	defer cancel()
	for timeout := time.After(most); ; {
		relay, err := f.readRelay(ctx, request.RelayID)
		if err != nil {
			return nil, err
		}
		if relay.Run == request.Run && len(relay.Orders) > 0 && relay.LastOrder > request.After {
			return f.fillOrders(ctx, relay.Orders)
		}
		select {
		case <-changed:
		case <-timeout:
			return nil, nil
		case <-ctx.Done():
			return nil, nil
		}
	}
}
