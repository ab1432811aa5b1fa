package broker

import (
	"slices"
	"time"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/heartbeat"
)

const (
	// silenceLimit is three missed heartbeats, with a little time for the third to be merely late.
	silenceLimit = 3*heartbeat.Interval + heartbeat.Interval/4
	// sampleSize is how many relays a placement weighs, whatever the size of the fleet.
	sampleSize = 16
	// loadSlack is the difference in connections that is too small to matter.
	loadSlack = 32
)

func alive(now time.Time, relay store.Relay) bool {
	return relay.Exists() && relay.State != heartbeat.Stopping && now.Sub(relay.Heard) <= silenceLimit
}

// choose picks a live relay by lot from those nearly as lightly loaded as the lightest. Load lags behind
// placement by as long as players take to join, so always taking the lightest would give it every match of a burst.
func choose(now time.Time, candidates []store.Relay, lot uint64) (store.Relay, bool) {
	fit := slices.DeleteFunc(slices.Clone(candidates), func(r store.Relay) bool { return !alive(now, r) })
	if len(fit) == 0 {
		return store.Relay{}, false
	}
	lightest := slices.MinFunc(fit, func(a, b store.Relay) int { return a.Connections - b.Connections }).Connections
	slack := max(loadSlack, lightest/4)
	fit = slices.DeleteFunc(fit, func(r store.Relay) bool { return r.Connections-lightest > slack })
	return fit[lot%uint64(len(fit))], true
}

// rise returns the successor of a generation or grant id. It follows the clock so that it rises across a lost
// store too, in microseconds so that JavaScript and Lua hold it exactly (below 2^53 until the year 2255).
func rise(now time.Time, last uint64) uint64 {
	return max(last+1, uint64(max(now.UnixMicro(), 0)))
}
