// Package monitor serves what an operator's tools ask of a server: /metrics for Prometheus, and /health.
package monitor

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/culvert/culvert/internal/web/reply"
)

const (
	// CheckTimeout is under the 3 s that culvert health waits, so that the asker hears why.
	CheckTimeout = 2 * time.Second
	// maxScrapes bounds the memory that scrapes take, and the time for which they hold a server's locks.
	maxScrapes = 4
)

// Subject is a server that is watched.
type Subject struct {
	Metrics []prometheus.Collector
	// Health says why the server should get no new work, or is nil. Whoever asks is shown the text.
	Health func(context.Context) error
}

type handler struct {
	http.ServeMux
	subjects []Subject
}

// New serves the subjects' metrics beside those of the process. It is healthy when all of them are.
func New(subjects ...Subject) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for _, subject := range subjects {
		registry.MustRegister(subject.Metrics...)
	}
	h := &handler{subjects: subjects}
	h.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	h.HandleFunc("GET /health", h.health)
	return h
}

// Join makes one handler of several that came from [New], for servers that share a process.
func Join(handlers ...http.Handler) http.Handler {
	var subjects []Subject
	for _, h := range handlers {
		subjects = append(subjects, h.(*handler).subjects...)
	}
	return New(subjects...)
}

func (h *handler) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), CheckTimeout)
	defer cancel()
	for _, subject := range h.subjects {
		if err := subject.Health(ctx); err != nil {
			reply.WriteJSON(w, http.StatusServiceUnavailable, map[string]string{"status": "unavailable", "reason": err.Error()})
			return
		}
	}
	reply.WriteJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}

// Flag is a gauge's value for a condition.
func Flag(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
