package relay

import (
	"context"
	"maps"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/driver"
	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/web/monitor"
	"github.com/culvert/culvert/pipe"
)

// Monitor serves Prometheus metrics at /metrics, and [Relay.Ready] at /health. It takes no key, so keep it on a
// private address.
func (r *Relay) Monitor() http.Handler {
	return monitor.New(monitor.Subject{
		Metrics: append(r.domain.Metrics(), prometheus.CollectorFunc(r.collect)),
		Health:  func(context.Context) error { return r.Ready() },
	})
}

// No label's value comes from a player, so the number of series is bounded.
var (
	stateMetric         = newMetric("state", "1 for the current one of ready, draining and drained.", "state")
	heartbeatMetric     = newMetric("heartbeat_up", "1 while a broker answers the relay's heartbeats.")
	connectionsMetric   = newMetric("connections", "Open connections for pipes.", "transport")
	sealedMetric        = newMetric("sealed_paths", "Connections whose sealed path is up.")
	sealedDropsMetric   = newMetric("sealed_drops_total", "Sealed datagrams discarded. Linux counts overflows itself, as RcvbufErrors in /proc/net/snmp.", "reason")
	matchesMetric       = newMetric("matches", "Matches that have members.")
	bytesMetric         = newMetric("bytes_total", "Bytes of pipe frames, without the transport's own, on connections that have joined.", "app", "direction")
	delayMetric         = newMetric("queue_delay_seconds", "Time that a message waited in the relay.", "delivery")
	dropsMetric         = newMetric("drops_total", "Pipe messages discarded.", "reason")
	endsMetric          = newMetric("pipe_ends_total", "Joins refused, and members told that their pipe ended.", "reason")
	closesMetric        = newMetric("closes_total", "Connections for pipes that ended or were refused. Any reason that a client gives counts as left.", "reason")
	refusalsMetric      = newMetric("limit_refusals_total", "What a limit turned away, by its flag. Most of the rooms' limits show in their drops and closes.", "limit")
	activityDropsMetric = newMetric("event_drops_total", "Members' events discarded, as no broker had recorded the earlier ones.")
	queuedMetric        = newMetric("queued_bytes", "Memory that pipes' waiting and unfinished messages take.")

	roomsMetric           = newMetric("rooms", "Open rooms.")
	roomConnectionsMetric = newMetric("room_connections", "Open connections for rooms.")
	roomPacketDropsMetric = newMetric("room_packet_drops_total", "Packets discarded on the room port.", "reason")
	roomBytesMetric       = newMetric("room_bytes_total", "Bytes of rooms' Data messages.", "direction")
	roomClosesMetric      = newMetric("room_closes_total", "Connections for rooms that ended.", "reason")
	roomDropsMetric       = newMetric("room_message_drops_total", "Room messages discarded.", "reason")
	roomWebDropsMetric    = newMetric("room_web_drops_total", "WebSockets for rooms refused, and their messages discarded.", "reason")
)

func newMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("culvert_relay_"+name, help, labels, nil)
}

// collect does all the adding up, so that forwarding counts only in its own connection.
func (r *Relay) collect(metrics chan<- prometheus.Metric) {
	out, current := scrape(metrics), r.drain.state()
	for _, state := range []heartbeat.State{heartbeat.Ready, heartbeat.Draining, heartbeat.Drained} {
		out.gauge(stateMetric, monitor.Flag(state == current), string(state))
	}
	countByReason(out, refusalsMetric, r.limiters.refusals.ByLabel())
	if r.pipes != nil {
		r.pipes.collect(out)
	}
	if r.rooms != nil {
		out.gauge(roomsMetric, float64(r.rooms.registry.Len()))
		out.gauge(roomConnectionsMetric, float64(r.rooms.connections.Len()))
		countByReason(out, roomPacketDropsMetric, r.rooms.engine.Drops())
		countByReason(out, roomDropsMetric, r.rooms.registry.Drops())
		countByReason(out, roomClosesMetric, r.rooms.registry.Closes())
		if r.rooms.web != nil {
			countByReason(out, roomWebDropsMetric, r.rooms.web.sockets.Drops())
		}
		bytes := r.rooms.registry.Traffic()
		out.counter(roomBytesMetric, bytes.In, "in")
		out.counter(roomBytesMetric, bytes.Out, "out")
	}
}

func (s *pipeServer) collect(out scrape) {
	out.gauge(heartbeatMetric, monitor.Flag(s.heartbeat.InTouch()))
	out.gauge(matchesMetric, float64(len(s.hub.Matches())))
	total, open, sealed := s.players.census()
	out.gauge(sealedMetric, float64(sealed))
	if s.players.sealed != nil {
		countByReason(out, sealedDropsMetric, s.players.sealed.Drops())
	}
	for _, endpoint := range s.identity.Endpoints {
		open[endpoint.Transport] += 0 // an idle transport reads 0, and does not vanish
	}
	for name, count := range open {
		out.gauge(connectionsMetric, float64(count), name)
	}
	for app, bytes := range total.bytes {
		out.counter(bytesMetric, bytes.in, app, "in")
		out.counter(bytesMetric, bytes.out, app, "out")
	}
	for _, delivery := range []pipe.Delivery{pipe.Reliable, pipe.Unreliable, pipe.Sequenced} {
		out.histogram(delayMetric, total.outbox.Delays[delivery], delivery.String())
	}
	for reason, count := range total.drops {
		out.counter(dropsMetric, count, drop.Reason(reason).String())
	}
	countByReason(out, endsMetric, total.outbox.Ended)
	countByReason(out, closesMetric, total.closes)
	out.counter(activityDropsMetric, s.hub.ActivityDropped())
	out.gauge(queuedMetric, float64(s.hub.Queued()))
}

// tally is the sum of many connections' counts.
type tally struct {
	bytes  map[string]traffic // by app
	closes map[pipe.Reason]uint64
	drops  drop.Counts
	outbox outbox.Stats
}

type traffic struct{ in, out uint64 }

func newTally() tally { return tally{bytes: map[string]traffic{}, closes: map[pipe.Reason]uint64{}} }

func (t *tally) clone() tally {
	clone := tally{bytes: maps.Clone(t.bytes), closes: maps.Clone(t.closes), drops: t.drops}
	clone.outbox.Add(&t.outbox)
	return clone
}

func (t *tally) add(usage driver.Usage) {
	// A connection's bytes wait until it has an app, since a counter may not give them back.
	if usage.App != "" {
		sum := t.bytes[usage.App]
		t.bytes[usage.App] = traffic{sum.in + usage.BytesIn, sum.out + usage.BytesOut}
	}
	for reason, count := range usage.Drops {
		t.drops[reason] += count
	}
	t.outbox.Add(&usage.Outbox)
}

// scrape takes the values of one scrape.
type scrape chan<- prometheus.Metric

func (s scrape) gauge(metric *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, value, labels...)
}

func (s scrape) counter(metric *prometheus.Desc, count uint64, labels ...string) {
	s <- prometheus.MustNewConstMetric(metric, prometheus.CounterValue, float64(count), labels...)
}

func (s scrape) histogram(metric *prometheus.Desc, waits outbox.Histogram, labels ...string) {
	count, buckets := uint64(0), map[float64]uint64{}
	for i, n := range waits.Buckets {
		if count += n; i < len(outbox.DelayBounds) {
			buckets[outbox.DelayBounds[i].Seconds()] = count
		}
	}
	s <- prometheus.MustNewConstHistogram(metric, count, waits.Seconds, buckets, labels...)
}

func countByReason[Reason ~string](out scrape, metric *prometheus.Desc, counts map[Reason]uint64) {
	for reason, count := range counts {
		out.counter(metric, count, string(reason))
	}
}
