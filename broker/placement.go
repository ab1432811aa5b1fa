package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

const (
	// silenceLimit is three missed heartbeats, with a little time for the third to be merely late.
	silenceLimit = 3*heartbeat.Interval + heartbeat.Interval/4
	// sampleSize is how many relays a placement weighs, whatever the size of the fleet.
	sampleSize = 16
	// loadSlack is the difference in connections that is too small to matter.
	loadSlack = 32
	// processorSlack is the same for the share of the processor in use.
	processorSlack = 0.25
)

func alive(now time.Time, relay store.Relay) bool {
	return relay.Exists() && relay.State != heartbeat.Stopping && now.Sub(relay.Heard) <= silenceLimit
}

// fit reports whether a relay can take a new match.
func fit(now time.Time, relay store.Relay) bool {
	full := relay.Capacity > 0 && relay.Connections >= relay.Capacity || relay.Usage.Processor >= api.BusyProcessor
	return alive(now, relay) && relay.State == heartbeat.Ready && !relay.Unreachable && !full
}

// choose picks a live relay by lot from those nearly as lightly loaded as the lightest. Load lags behind
// placement by as long as players take to join, so always taking the lightest would give it every match of a burst.
func choose(now time.Time, candidates []store.Relay, lot uint64) (store.Relay, bool) {
	pool := slices.DeleteFunc(slices.Clone(candidates), func(r store.Relay) bool { return !fit(now, r) })
	if len(pool) == 0 {
		return store.Relay{}, false
	}
	idlest := slices.MinFunc(pool, func(a, b store.Relay) int { return cmp.Compare(a.Usage.Processor, b.Usage.Processor) })
	pool = slices.DeleteFunc(pool, func(r store.Relay) bool { return r.Usage.Processor-idlest.Usage.Processor > processorSlack })
	lightest := slices.MinFunc(pool, func(a, b store.Relay) int { return a.Connections - b.Connections }).Connections
	slack := max(loadSlack, lightest/4)
	pool = slices.DeleteFunc(pool, func(r store.Relay) bool { return r.Connections-lightest > slack })
	return pool[lot%uint64(len(pool))], true
}
