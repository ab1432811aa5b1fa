package transport

import (
	"context"
	"net"
	"net/http"
	"time"
)

type acceptedAtKey struct{}

func noteAcceptTime(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, acceptedAtKey{}, time.Now())
}

func answerHTTPProbe(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Timing-Allow-Origin", "*") // lets a page time the request apart from its own event loop
	w.Header().Set("Cache-Control", "no-store")
	// Probing must not be a way to hold a connection without a token.
	if accepted, _ := r.Context().Value(acceptedAtKey{}).(time.Time); time.Since(accepted) > handshakeTimeout {
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(http.StatusNoContent)
}
