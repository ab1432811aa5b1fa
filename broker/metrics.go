package broker

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/internal/web/monitor"
)

// Monitor serves Prometheus metrics at /metrics, and at /health whether the store answers. It takes no key, so
// keep it on a private address.
func (b *Broker) Monitor() http.Handler {
	storeUp := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "culvert_broker_store_up", Help: "1 if the store answered during this scrape.",
	}, func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), monitor.CheckTimeout)
		defer cancel()
		return monitor.Flag(b.checkStore(ctx) == nil)
	})
	return monitor.New(monitor.Subject{
		Metrics: append(b.domain.Metrics(),
			b.metrics.requests, b.metrics.durations, b.metrics.tickets, prometheus.CollectorFunc(b.metrics.collectRefusals), storeUp,
			b.webhooks.posts, b.webhooks.drops, b.webhooks.waitingMetric,
		),
		Health: b.checkStore,
	})
}

func (b *Broker) checkStore(ctx context.Context) error {
	if _, err := b.fleet.store.Age(ctx); err != nil {
		return errors.New(publicCause(err, "the broker's store does not answer")) // the log has its address and the cause
	}
	return nil
}

// metrics take no label from a caller: routes are patterns, and apps are the operator's.
type metrics struct {
	requests, tickets *prometheus.CounterVec
	refusals          *limit.Refusals
	durations         *prometheus.HistogramVec
}

func newMetrics() metrics {
	return metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "culvert_broker_requests_total", Help: "Requests answered.",
		}, []string{"route", "code"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "culvert_broker_request_duration_seconds", Help: "Time taken to answer a request. /v1/relays/watch waits up to 5 s for orders, so leave it out of alerts.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 3, 10),
		}, []string{"route"}),
		tickets: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "culvert_broker_tickets_total", Help: "Tickets signed, new or renewed.",
		}, []string{"app", "kind"}),
		refusals: limit.NewRefusals(append([]string{
			flagAppRequests, flagAppInProgress, flagAppMatches, flagAppOrders, flagAddressScale, limitflag.AppShare,
		}, httpserve.LimitNames...)...),
	}
}

var refusalsMetric = prometheus.NewDesc("culvert_broker_limit_refusals_total", "What a limit turned away, by its flag.", []string{"limit"}, nil)

func (m metrics) collectRefusals(out chan<- prometheus.Metric) {
	for name, count := range m.refusals.ByLabel() {
		out <- prometheus.MustNewConstMetric(refusalsMetric, prometheus.CounterValue, float64(count), name)
	}
}

// measure serves a request and counts it.
func (m metrics) measure(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	began, recorder := time.Now(), &statusRecorder{ResponseWriter: w}
	serve(recorder, r)
	route := r.Pattern
	if route == "" || route == "/" {
		route = "unknown"
	}
	m.requests.WithLabelValues(route, strconv.Itoa(cmp.Or(recorder.status, http.StatusOK))).Inc()
	m.durations.WithLabelValues(route).Observe(time.Since(began).Seconds())
}

// countTickets looks at replies, so that no route can issue a ticket uncounted.
func (m metrics) countTickets(reply any) {
	switch reply := reply.(type) {
	case api.TokenReply:
		for _, ticket := range reply.Tickets {
			m.tickets.WithLabelValues(ticket.App, "new").Inc()
		}
	case api.Ticket:
		m.tickets.WithLabelValues(reply.App, "renewed").Inc()
	}
}

type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (s *statusRecorder) WriteHeader(status int) {
	s.status = status
	s.ResponseWriter.WriteHeader(status)
}
