package relay

import (
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/driver"
	"github.com/culvert/culvert/internal/engine/drop"
)

// usageLifetime spares the reports that follow one another at once, and lets each steady heartbeat read afresh.
const usageLifetime = heartbeat.Interval * 9 / 10

func (r reporter) usage(now time.Time) api.RelayUsage {
	if now.Before(r.usageRead.at.Add(usageLifetime)) {
		return r.usageRead.usage
	}
	pipes := r.pipes.players.flow()
	usage := api.RelayUsage{
		At: now.UTC(), Matches: r.pipes.hub.MatchCount(), BytesIn: pipes.in, BytesOut: pipes.out, Drops: pipes.drops.ByName(),
	}
	if r.rooms != nil {
		bytes := r.rooms.registry.Traffic()
		usage.Rooms, usage.BytesIn, usage.BytesOut = r.rooms.registry.Len(), pipes.in+bytes.In, pipes.out+bytes.Out
		addDrops(usage.Drops, "room_message_", r.rooms.registry.Drops())
		addDrops(usage.Drops, "room_packet_", r.rooms.engine.Drops())
		if r.rooms.web != nil {
			addDrops(usage.Drops, "room_web_", r.rooms.web.sockets.Drops())
		}
	}
	if r.onRealNetwork { // a simulated one has a clock of its own
		usage.Processor = r.usageRead.processor.update(now, processorTime(), cores())
	}
	r.usageRead.at, r.usageRead.usage = now, usage
	return usage
}

// usageReading has a time of its own, because one in UTC has lost its monotonic clock.
type usageReading struct {
	at        time.Time
	usage     api.RelayUsage
	processor processorLoad
}

func addDrops(into map[string]uint64, prefix string, drops map[string]uint64) {
	for reason, count := range drops {
		if count > 0 {
			into[prefix+reason] = count
		}
	}
}

// flow is the part of a [tally] that is cheap enough to add up every second.
type flow struct {
	traffic
	drops drop.Counts
}

func (f *flow) add(session *driver.Session) {
	in, out := session.Bytes()
	f.in, f.out = f.in+in, f.out+out
	for reason, count := range session.Outbox.Drops.Counts() {
		f.drops[reason] += count
	}
}

// flow adds up every connection so far. It takes no lock that forwarding needs.
func (c *connections) flow() flow {
	c.countsMu.Lock()
	defer c.countsMu.Unlock()
	total := c.endedFlow
	for session := range c.open {
		total.add(session)
	}
	return total
}
