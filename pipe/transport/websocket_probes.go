package transport

import (
	"net/http"

	"github.com/culvert/culvert/internal/web/httpserve"
)

func answerHTTPProbe(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Timing-Allow-Origin", "*") // lets a page time the request apart from its own event loop
	w.Header().Set("Cache-Control", "no-store")
	// Probing must not be a way to hold a connection without a token.
	if httpserve.Age(r) > handshakeTimeout {
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(http.StatusNoContent)
}
