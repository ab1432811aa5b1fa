package e2e

import (
	"bytes"
	"io"
	"net/http"
)

const maxProxiedBody = 16 << 20

// Buffered reads each request's body before a reverse proxy gets it. Go's server closes the body as the answer begins,
// and a proxy that has yet to read the body's end then drops its upstream connection, which cuts the answer short.
func Buffered(proxy http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxProxiedBody))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	})
}
