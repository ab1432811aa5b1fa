package broker

import (
	"net/http"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/reply"
)

const relaysPerPage = 500

func (b *Broker) listRelays(r *http.Request) (any, error) {
	relays, err := b.fleet.store.Relays(r.Context(), r.URL.Query().Get("after"), relaysPerPage)
	list, now := api.RelayList{Relays: []api.RelayStatus{}}, time.Now()
	for _, relay := range relays {
		state := string(relay.State)
		if now.Sub(relay.Heard) > silenceLimit {
			state = "dead"
		}
		list.Relays = append(list.Relays, api.RelayStatus{
			ID: relay.ID, Run: relay.Run, Region: relay.Region, State: state,
			Connections: relay.Connections, Capacity: relay.Capacity, HeardAt: relay.Heard.UTC(),
			RegionName: relay.RegionName, Usage: relay.Usage,
		})
	}
	if len(relays) == relaysPerPage {
		list.Next = relays[len(relays)-1].ID
	}
	return list, err
}

func (b *Broker) command(action heartbeat.Action) route {
	return func(r *http.Request) (any, error) {
		relay, err := b.fleet.store.Relay(r.Context(), pathName(r, "id"))
		if err != nil {
			return nil, err
		}
		if !alive(time.Now(), relay) {
			return nil, reply.Refuse(http.StatusNotFound, api.ErrNotFound,
				"no live relay has the id %.128q: GET /v1/relays lists them", pathName(r, "id"))
		}
		return nil, b.fleet.confirmUnstored(r.Context(), relay.ID, relay.Run, heartbeat.Order{Action: action})
	}
}
