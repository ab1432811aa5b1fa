package broker

import (
	"errors"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store/redisstore"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/reply"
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
	if p := r.URL.EscapedPath(); !path.IsAbs(p) || p != path.Clean(p) {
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
		return nil, reply.TryAgain(api.ErrUnavailable, "%s", publicCause(err, "the broker's store does not answer: see the broker's log"))
	}
	return map[string]string{"status": "ok"}, nil
}

// publicCause is what anyone may be told of a failure. The error itself may hold the store's address.
func publicCause(err error, otherwise string) string {
	if failure, ok := errors.AsType[*redisstore.Failure](err); ok && failure.Cure != "" {
		return failure.Cure
	}
	return otherwise
}

func notFound(w http.ResponseWriter, r *http.Request) {
	reply.WriteRefusal(w, reply.Refuse(http.StatusNotFound, api.ErrNotFound,
		"there is no route %.128q: tickets come from POST /v1/tokens, with no extra slash", r.URL.Path))
}

func bearer(r *http.Request) string { return strings.TrimSpace(reply.Bearer(r)) }
