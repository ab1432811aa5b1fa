package broker

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store/diskstore"
	"github.com/culvert/culvert/broker/internal/store/redisstore"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

// A route returns the body of its reply, or nil for 204. An error other than an [*api.Error] is the broker's own failure.
type route func(*http.Request) (any, error)

// routeTable holds routes by pattern and then by method.
type routeTable map[string]map[string]route

func (b *Broker) routeTable() routeTable {
	publicKeys := limited(b.strangers, b.publicKeys)
	table := routeTable{
		"/v1/tokens":             {http.MethodPost: b.keyed(b.issue)},
		"/v1/tokens/renew":       {http.MethodPost: limited(b.renewers, b.renew)},
		heartbeat.Path:           {http.MethodPost: b.heartbeat},
		heartbeat.WatchPath:      {http.MethodPost: b.watch},
		heartbeat.TicketsPath:    {http.MethodPost: b.issueForRoom},
		"/.well-known/jwks.json": {http.MethodGet: publicKeys, http.MethodHead: publicKeys},
		"/health":                {http.MethodGet: limited(b.checkers, b.health), http.MethodHead: limited(b.checkers, b.health)},
	}
	for _, more := range []routeTable{b.adminRoutes(), b.matchRoutes(), b.regionRoutes(), b.directoryRoutes()} {
		maps.Copy(table, more)
	}
	return table
}

func (b *Broker) newRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, methods := range b.routeTable() {
		mux.Handle(pattern, b.byMethod(methods))
	}
	b.addConsole(mux)
	mux.HandleFunc("/", notFound)
	return mux
}

// ServeHTTP answers the broker API, as [Broker.Run] does on the broker's own port.
func (b *Broker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.metrics.measure(w, r, b.dispatch)
}

func (b *Broker) dispatch(w http.ResponseWriter, r *http.Request) {
	// The mux would redirect an unclean path, and clients drop the body or the key when they follow.
	if p := r.URL.EscapedPath(); !path.IsAbs(p) || p != path.Clean(p) && p != consoleFolder {
		notFound(w, r)
		return
	}
	routeEscaped(b.routes, w, r)
}

func (b *Broker) byMethod(methods map[string]route) http.HandlerFunc {
	allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
	return func(w http.ResponseWriter, r *http.Request) {
		if b.allowPages(w, r, allowed) {
			return
		}
		serve := methods[r.Method]
		if serve == nil {
			w.Header().Set("Allow", allowed)
			reply.WriteRefusal(w, reply.Refuse(http.StatusMethodNotAllowed, api.ErrInvalidRequest,
				"this route does not take %.16s: use %s", r.Method, allowed))
			return
		}
		body, err := serve(r)
		switch {
		case err == nil && body == nil:
			w.WriteHeader(http.StatusNoContent)
			return
		case err == nil:
			b.metrics.countTickets(body)
			reply.WriteJSON(w, http.StatusOK, body)
			return
		}
		refusal, ok := errors.AsType[*api.Error](err)
		if !ok {
			if _, logged := errors.AsType[*redisstore.Failure](err); !logged && r.Context().Err() == nil {
				b.logFailure.Do(func() { b.log.Error("request failed", "route", r.Pattern, "error", err) })
			}
			refusal = reply.TryAgain(api.ErrUnavailable, "%s", publicCause(err, "the broker cannot answer now: try again shortly"))
		}
		reply.WriteRefusal(w, refusal)
	}
}

// health does not wait for a relay, because relays may register through the load balancer that is asking.
func (b *Broker) health(r *http.Request) (any, error) {
	if _, err := b.fleet.store.Age(r.Context()); err != nil {
		return nil, storeIsDown(err)
	}
	return map[string]string{"status": "ok"}, nil
}

func storeIsDown(err error) *api.Error {
	return reply.TryAgain(api.ErrUnavailable, "%s", publicCause(err, "the broker's store does not answer: see the broker's log"))
}

// publicCause is what anyone may be told of a failure. The error itself may hold the store's address.
func publicCause(err error, otherwise string) string {
	if failure, ok := errors.AsType[*redisstore.Failure](err); ok && failure.Cure != "" {
		return failure.Cure
	}
	if errors.Is(err, diskstore.ErrUnwritable) {
		return diskstore.ErrUnwritable.Error()
	}
	return otherwise
}

func notFound(w http.ResponseWriter, r *http.Request) {
	reply.WriteRefusal(w, reply.Refuse(http.StatusNotFound, api.ErrNotFound,
		"there is no route %.128q: tickets come from POST /v1/tokens, with no extra slash", r.URL.Path))
}

func bearer(r *http.Request) string { return strings.TrimSpace(reply.Bearer(r)) }

// routeEscaped routes a request by its path as it was sent. The mux would take a segment that is one escaped slash for
// the path's end, and "/" is a valid name.
func routeEscaped(mux *http.ServeMux, w http.ResponseWriter, r *http.Request) {
	escaped := *r
	escaped.URL = &url.URL{Path: r.URL.EscapedPath(), RawQuery: r.URL.RawQuery}
	mux.ServeHTTP(w, &escaped)
	r.Pattern = escaped.Pattern // for the metrics
}

// pathName is the name in one of a route's wildcards.
func pathName(r *http.Request, wildcard string) string {
	name, _ := url.PathUnescape(r.PathValue(wildcard)) // an escaped path is well formed
	return name
}

// checkedName is pathName for a name that must be valid.
func checkedName(r *http.Request, wildcard string) (string, error) {
	name := pathName(r, wildcard)
	if err := pipe.CheckName(name); err != nil {
		return "", reply.Invalid("the %s in the path %v", wildcard, err)
	}
	return name, nil
}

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
