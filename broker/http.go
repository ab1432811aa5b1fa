package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/heartbeat"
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
			writeRefusal(w, refuse(http.StatusMethodNotAllowed, api.ErrInvalidRequest,
				"this route does not take %.16s: use %s", r.Method, allowed))
			return
		}
		reply, err := serve(r)
		if err == nil {
			writeJSON(w, http.StatusOK, reply)
			return
		}
		refusal, ok := errors.AsType[*api.Error](err)
		if !ok {
			if r.Context().Err() == nil {
				b.log.Error("request failed", "route", r.Pattern, "error", err)
			}
			refusal = tryAgain(api.ErrUnavailable, "the broker cannot answer now: try again shortly")
		}
		writeRefusal(w, refusal)
	}
}

func (b *Broker) keys(*http.Request) (any, error) { return b.signer.Keys(), nil }

// health does not wait for a relay, because relays may register through the load balancer that is asking.
func (b *Broker) health(r *http.Request) (any, error) {
	_, err := b.fleet.store.Regions(r.Context())
	return map[string]string{"status": "ok"}, err
}

func notFound(w http.ResponseWriter, r *http.Request) {
	writeRefusal(w, refuse(http.StatusNotFound, api.ErrNotFound,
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
		return nil, invalid("the body did not arrive whole: send the request again")
	}
	if len(body) > api.MaxBodySize {
		return nil, refuse(http.StatusRequestEntityTooLarge, pipe.ErrTooLarge,
			"the body is over the limit of 1 MiB (%d bytes): split the request", api.MaxBodySize)
	}
	return body, nil
}

func refuse(status int, code api.Reason, format string, args ...any) *api.Error {
	return &api.Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *api.Error {
	return refuse(http.StatusBadRequest, api.ErrInvalidRequest, format, args...)
}

func unauthorized(message string) *api.Error {
	return &api.Error{Status: http.StatusUnauthorized, Code: api.ErrUnauthorized, Message: message}
}

func tryAgain(code api.Reason, format string, args ...any) *api.Error {
	refusal := refuse(http.StatusServiceUnavailable, code, format, args...)
	refusal.RetryAfter = heartbeat.Interval
	return refusal
}

func writeRefusal(w http.ResponseWriter, refusal *api.Error) {
	if refusal.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(refusal.RetryAfter/time.Second)))
	}
	writeJSON(w, refusal.Status, api.ErrorReply{Error: refusal})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // fails only when the caller has gone
}
