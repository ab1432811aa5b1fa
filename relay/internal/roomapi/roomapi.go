// Package roomapi serves Blitz Relay's HTTP API over a registry of rooms, and the routes that give a room's host
// tickets to pipes and control of them.
package roomapi

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/relay/internal/room"
)

// Config sets up the API. Only Rooms is required.
type Config struct {
	Rooms *room.Registry
	// AdminToken opens every route. When it is empty, nobody is an admin.
	AdminToken    string
	ClientDetails ClientDetails
	// CORS allows any origin, without credentials, when nil.
	CORS *CORS
	// LargestPatch is the size of a body that creates or changes a room that is taken whatever the server's own limit.
	LargestPatch int
	// Pipes is nil for a relay with no broker.
	Pipes Pipes
}

type server struct{ Config }

// New returns the API's handler. It needs every path, so mount it at the root.
func New(config Config) http.Handler {
	config.CORS = cmp.Or(config.CORS, &CORS{})
	return &server{config}
}

type access int

const (
	anyone access = iota
	admin
	adminOrHost
)

type route struct {
	method, pattern string
	access          access
	serve           func(*server, call) error
	refuse          func(http.ResponseWriter, error)
}

// routes are matched by hand, because http.ServeMux minds case, redirects, and takes HEAD for GET.
var routes = []route{
	{"GET", "/health", anyone, (*server).health, refuse},
	{"GET", "/version", admin, (*server).version, refuse},
	{"GET", "/rooms", admin, (*server).listRooms, refuse},
	{"POST", "/rooms", admin, (*server).createRoom, refuse},
	{"GET", "/rooms/{code}", admin, (*server).getRoom, refuse},
	{"PATCH", "/rooms/{code}", adminOrHost, (*server).patchRoom, refuse},
	{"DELETE", "/rooms/{code}", adminOrHost, (*server).deleteRoom, refuse},
	{"GET", "/rooms/{code}/clients", admin, (*server).listClients, refuse},
	{"DELETE", "/rooms/{code}/clients/{id}", adminOrHost, (*server).kickClient, refuse},
	{"DELETE", "/rooms/{code}/host", admin, (*server).removeHost, refuse},
	{"POST", "/rooms/{code}/tickets", adminOrHost, (*server).issueTickets, refuseAsBroker},
	{"GET", "/rooms/{code}/members", adminOrHost, (*server).listMembers, refuseAsBroker},
	{"PATCH", "/rooms/{code}/players/{player}", adminOrHost, (*server).setPermissions, refuseAsBroker},
}

// call is one request to a route.
type call struct {
	w http.ResponseWriter
	r *http.Request
	target
}

// target is what a path names.
type target struct {
	code     string
	clientID int32
	player   string
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.CORS.addHeaders(w.Header(), r)
	if isPreflight(r) {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	var otherMethods []string
	for _, route := range routes {
		target, matches := match(route.pattern, r.URL.EscapedPath())
		if !matches {
			continue
		}
		if route.method != r.Method {
			otherMethods = append(otherMethods, route.method)
			continue
		}
		if !s.permits(route.access, reply.Bearer(r), target.code) {
			route.refuse(w, errUnauthorized)
		} else if err := route.serve(s, call{w, r, target}); err != nil {
			route.refuse(w, err)
		}
		return
	}
	if len(otherMethods) == 0 {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	w.Header().Set("Allow", strings.Join(otherMethods, ", "))
	w.WriteHeader(http.StatusMethodNotAllowed)
}

// match takes an escaped path, as a name may hold a slash. It ignores one trailing slash, and case outside names.
func match(pattern, path string) (t target, matches bool) {
	for want := range strings.SplitSeq(pattern, "/") {
		var segment string
		segment, path, _ = strings.Cut(path, "/")
		segment, _ = url.PathUnescape(segment) // net/url did the escaping
		switch want {
		case "{player}":
			t.player, matches = segment, segment != ""
		case "{code}":
			t.code, matches = segment, segment != ""
		case "{id}":
			id, err := strconv.ParseInt(segment, 10, 32)
			t.clientID, matches = int32(id), err == nil
		default:
			matches = strings.EqualFold(segment, want)
		}
		if !matches {
			return t, false
		}
	}
	return t, path == ""
}

func (s *server) permits(needed access, token, code string) bool {
	switch {
	case needed == anyone:
		return true
	case token == "":
		return false
	}
	// Hashing hides the admin token's length too.
	given, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(s.AdminToken))
	return subtle.ConstantTimeCompare(given[:], want[:]) == 1 ||
		needed == adminOrHost && s.Rooms.IsHostToken(code, token)
}

var (
	errUnauthorized = errors.New("the token is missing or wrong")
	errMalformed    = errors.New("the body is malformed")
	errNotJSON      = errors.New("the body is not labelled as JSON")
)

// failures gives each error its status. The dashboard shows the operator a body that is a JSON string, and the
// other failures have no body.
var failures = []struct {
	err     error
	status  int
	explain bool
}{
	{errMalformed, http.StatusBadRequest, false},
	{errUnauthorized, http.StatusUnauthorized, false},
	{room.ErrNoRoom, http.StatusNotFound, false},
	{room.ErrNoClient, http.StatusNotFound, false},
	{room.ErrEphemeral, http.StatusConflict, true},
	{room.ErrNoHost, http.StatusConflict, true},
	{httpserve.ErrBodyCutShort, http.StatusBadRequest, false},
	{httpserve.ErrBodyTooLarge, http.StatusRequestEntityTooLarge, true},
	{errNotJSON, http.StatusUnsupportedMediaType, false},
	{room.ErrTooManyRooms, http.StatusServiceUnavailable, true},
	{room.ErrDraining, http.StatusServiceUnavailable, true},
}

func refuse(w http.ResponseWriter, err error) {
	if broken, is := errors.AsType[room.ValueError](err); is {
		writeJSON(w, http.StatusBadRequest, broken.Error())
		return
	}
	for _, failure := range failures {
		if !errors.Is(err, failure.err) {
			continue
		}
		if failure.explain {
			writeJSON(w, failure.status, err.Error())
		} else {
			w.WriteHeader(failure.status)
		}
		return
	}
	w.WriteHeader(http.StatusInternalServerError)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the caller has gone
}
