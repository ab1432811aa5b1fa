package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/tokenrequest"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/regions"
)

const (
	// regionListLifetime is short beside a heartbeat, so the list is about as fresh as the store.
	regionListLifetime = 250 * time.Millisecond
	regionListTimeout  = 2 * time.Second
	// maxRankBody bounds the parsing that a stranger can ask for. It holds 250 players of 20 regions each.
	maxRankBody = 256 << 10
)

func (b *Broker) regionRoutes() routeTable {
	list := &regionList{store: b.fleet.store, turn: make(chan struct{}, 1)}
	return routeTable{
		"/v1/regions":      {http.MethodGet: limited(b.strangers, list.serve)},
		"/v1/regions/best": {http.MethodPost: limited(b.strangers, list.rank)},
	}
}

// preferredRegions lists, best first, where a new match may be placed. The empty name stands for any region.
func (b *Broker) preferredRegions(ctx context.Context, request tokenrequest.Request) ([]string, error) {
	if len(request.Players) == 0 {
		return []string{request.Region}, nil
	}
	open, err := openRegions(ctx, b.fleet.store)
	if err != nil {
		return nil, err
	}
	var preferred []string
	for _, entry := range regions.Rank(open, api.RankRequest{Players: request.Players}).Ranking {
		if entry.Unreached < len(request.Players) {
			preferred = append(preferred, entry.Region)
		}
	}
	return append(preferred, ""), nil // a far relay is better than none
}

// regionList answers strangers from one shared reading of the store, so that no number of them can load it.
type regionList struct {
	store store.Store

	turn    chan struct{} // a lock on what follows, which a request can give up waiting for
	regions []api.Region
	err     error
	expires time.Time
}

func (l *regionList) get(ctx context.Context) ([]api.Region, error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !time.Now().Before(l.expires) {
		// Others share the outcome, so this caller's leaving must not spoil it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), regionListTimeout)
		defer cancel()
		l.regions, l.err = openRegions(ctx, l.store)
		l.expires = time.Now().Add(regionListLifetime)
	}
	return l.regions, l.err
}

func (l *regionList) serve(r *http.Request) (any, error) {
	open, err := l.get(r.Context())
	return api.RegionList{Regions: open}, err
}

func (l *regionList) rank(r *http.Request) (any, error) {
	body, err := reply.ReadBody(r, 0)
	if err != nil {
		return nil, err
	}
	request, err := parseRankRequest(body)
	if err != nil {
		return nil, err
	}
	open, err := l.get(r.Context())
	if err != nil {
		return nil, err
	}
	return regions.Rank(open, request), nil
}

func parseRankRequest(body []byte) (request api.RankRequest, _ error) {
	if len(body) > maxRankBody {
		return request, reply.Refuse(http.StatusRequestEntityTooLarge, pipe.ErrTooLarge,
			"the body is over this route's limit of %d bytes: send fewer players or regions", maxRankBody)
	}
	tooLong := func(player api.Measurements) bool { return len(player.Regions) > api.MaxRegions }
	switch {
	case json.Unmarshal(body, &request) != nil:
		return request, reply.Invalid("the body must be JSON of the form %s",
			`{"players":[{"regions":[{"id":"eu","rttMs":21,"loss":0}]}],"current":"eu"}`)
	case len(request.Players) == 0 || len(request.Players) > api.MaxPlayers:
		return request, reply.Invalid("players must be a list of 1 to %d objects, one for each player", api.MaxPlayers)
	case slices.ContainsFunc(request.Players, tooLong):
		return request, reply.Invalid("a player's regions must be a list of at most %d objects", api.MaxRegions)
	}
	return request, nil
}

// openRegions lists the regions that can take a match.
func openRegions(ctx context.Context, s store.Store) ([]api.Region, error) {
	ids, err := s.Regions(ctx)
	if err != nil {
		return nil, err
	}
	open := []api.Region{}
	for _, id := range ids {
		relays, err := s.Candidates(ctx, id, sampleSize)
		if err != nil {
			return nil, err
		}
		if region, ok := summarise(time.Now(), id, relays); ok {
			open = append(open, region)
		}
	}
	return open, nil
}

// summarise describes a region from a sample of its relays, last heard first. Probes go to the first that has
// room, which is the least likely to have died since.
func summarise(now time.Time, id string, relays []store.Relay) (region api.Region, open bool) {
	var used, capacity float64
	var names []string
	for _, relay := range relays {
		if !alive(now, relay) {
			continue
		}
		if relay.RegionName != "" {
			names = append(names, relay.RegionName)
		}
		room := math.Inf(1)
		if relay.Capacity > 0 {
			room = float64(relay.Capacity)
		}
		taken := float64(max(relay.Connections, 0))
		if relay.Capacity > 0 {
			taken = max(taken, room*relay.Usage.Processor/api.BusyProcessor)
		}
		used, capacity = used+min(taken, room), capacity+room
		if fit(now, relay) {
			open = true
			if region.Probe.UDP == "" && region.Probe.HTTP == "" {
				region.Probe = relay.Probe
			}
		}
	}
	if !open {
		return api.Region{}, false
	}
	// Relays that disagree on the name must not make it flicker, and rounding must not make a region full.
	slices.Sort(names)
	region.ID, region.Name, region.Load = id, cmp.Or(append(names, id)...), math.Floor(100*used/capacity)/100
	return region, true
}
