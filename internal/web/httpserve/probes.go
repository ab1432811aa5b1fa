package httpserve

import (
	"net/http"
	"time"

	"github.com/culvert/culvert/internal/net/probe"
)

// maxProbingTime keeps probing from being a way to hold a connection without a token.
const maxProbingTime = 10 * time.Second

// WithProbes answers latency probes, and leaves other requests to the handler. The result is for [Run].
func WithProbes(handler http.Handler) http.Handler {
	// A mux would redirect unclean paths, which a broker behind it must see.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != probe.Path || r.Method != http.MethodGet && r.Method != http.MethodHead {
			handler.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Timing-Allow-Origin", "*") // lets a page time the request apart from its own event loop
		w.Header().Set("Cache-Control", "no-store")
		if time.Since(socketOf(r).acceptedAt) > maxProbingTime {
			w.Header().Set("Connection", "close")
		}
		w.WriteHeader(http.StatusNoContent)
	})
}
