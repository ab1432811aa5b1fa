package httpserve

import (
	"net/http"

	"github.com/culvert/culvert/internal/net/netaddr"
)

// Recounted is for a handler on a server that holds its connections in a Pending meant for something else. At its first
// request a connection leaves that, and counts against the config's limits on connections. The result is for [Run].
func Recounted(handler http.Handler, config Config) http.Handler {
	pending := config.withDefaults().Pending
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s := socketOf(r); !s.recounted {
			place, refusedBy := pending.Enter(netaddr.Of(s.RemoteAddr()), func() { _ = s.Close() })
			if refusedBy != "" {
				w.Header().Set("Retry-After", "1")
				w.Header().Set("Connection", "close")
				http.Error(w, tooManyConnections(refusedBy), http.StatusTooManyRequests)
				return
			}
			s.place.Leave()
			s.place, s.recounted = place, true
		}
		handler.ServeHTTP(w, r)
	})
}
