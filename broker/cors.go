package broker

import (
	"net/http"
	"slices"
)

// playerRoutes are those that a game's page calls, from any origin. A route that takes a key is not among them, since
// a key has no place in a page.
var playerRoutes = []string{"/v1/tokens/renew", "/v1/regions", "/v1/regions/best", "/v1/rooms/{code}"}

// allowPages adds CORS headers to a player's route, and reports whether the request was a preflight, now answered.
func (b *Broker) allowPages(w http.ResponseWriter, r *http.Request, methods string) (answered bool) {
	if !slices.Contains(playerRoutes, r.Pattern) && (r.Pattern != "/v1/rooms" || !b.publicRoomList) {
		return false
	}
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", "*")
	header.Set("Access-Control-Expose-Headers", "Retry-After")
	if r.Method != http.MethodOptions {
		return false
	}
	header.Set("Access-Control-Allow-Methods", methods)
	header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
	header.Set("Access-Control-Max-Age", "7200")
	w.WriteHeader(http.StatusNoContent)
	return true
}
