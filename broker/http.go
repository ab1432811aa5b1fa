package broker

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/heartbeat"
	"github.com/culvert/culvert/internal/reply"
	"github.com/culvert/culvert/pipe"
)

// A route returns the body of its reply. An error other than an [*api.Error] is the broker's own failure.
type route func(*http.Request) (any, error)

func (b *Broker) newRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, methods := range map[string]map[string]route{
		"/v1/tokens":             {http.MethodPost: b.issue},
		"/v1/tokens/renew":       {http.MethodPost: b.renew},
		heartbeat.Path:           {http.MethodPost: b.heartbeat},
		heartbeat.TicketsPath:    {http.MethodPost: b.issueForRoom},
		"/.well-known/jwks.json": {http.MethodGet: b.keys, http.MethodHead: b.keys},
		"/health":                {http.MethodGet: b.health, http.MethodHead: b.health},
	} {
		mux.Handle(pattern, b.byMethod(methods))
	}
	mux.HandleFunc("/", notFound)
	return mux
}

// ServeHTTP answers the broker API, as [Broker.Run] does on the broker's own port.
func (b *Broker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The mux would redirect an unclean path, and clients drop the body or the key when they follow.
	if p := r.URL.EscapedPath(); !path.IsAbs(p) || p != path.Clean(p) {
		notFound(w, r)
		return
	}
	b.routes.ServeHTTP(w, r)
}

func (b *Broker) byMethod(methods map[string]route) http.HandlerFunc {
	allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
	return func(w http.ResponseWriter, r *http.Request) {
		serve := methods[r.Method]
		if serve == nil {
			w.Header().Set("Allow", allowed)
			reply.WriteRefusal(w, reply.Refuse(http.StatusMethodNotAllowed, api.ErrInvalidRequest,
				"this route does not take %.16s: use %s", r.Method, allowed))
			return
		}
		body, err := serve(r)
		if err == nil {
			reply.WriteJSON(w, http.StatusOK, body)
			return
		}
		refusal, ok := errors.AsType[*api.Error](err)
		if !ok {
			if r.Context().Err() == nil {
				b.log.Error("request failed", "route", r.Pattern, "error", err)
			}
			refusal = reply.TryAgain(api.ErrUnavailable, "the broker cannot answer now: try again shortly")
		}
		reply.WriteRefusal(w, refusal)
	}
}

func (b *Broker) keys(*http.Request) (any, error) { return b.signer.Keys(), nil }

// health does not wait for a relay, because relays may register through the load balancer that is asking.
func (b *Broker) health(r *http.Request) (any, error) {
	_, err := b.fleet.store.Regions(r.Context())
	return map[string]string{"status": "ok"}, err
}

func notFound(w http.ResponseWriter, r *http.Request) {
	reply.WriteRefusal(w, reply.Refuse(http.StatusNotFound, api.ErrNotFound,
		"there is no route %.128q: tickets come from POST /v1/tokens, with no extra slash", r.URL.Path))
}

func bearer(r *http.Request) string {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(secret)
}

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, api.MaxBodySize+1))
	if err != nil {
		return nil, reply.Invalid("the body did not arrive whole: send the request again")
	}
	if len(body) > api.MaxBodySize {
		return nil, reply.Refuse(http.StatusRequestEntityTooLarge, pipe.ErrTooLarge,
			"the body is over the limit of 1 MiB (%d bytes): split the request", api.MaxBodySize)
	}
	return body, nil
}
