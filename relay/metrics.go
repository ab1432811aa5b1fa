package relay

import (
	"context"
	"net/http"

	"github.com/culvert/culvert/internal/monitor"
)

// Monitor serves Prometheus metrics at /metrics, and [Relay.Ready] at /health. It takes no key, so keep it on a
// private address.
func (r *Relay) Monitor() http.Handler {
	return monitor.New(monitor.Subject{Health: func(context.Context) error { return r.Ready() }})
}
