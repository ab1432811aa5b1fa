package roomapi

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/relay/internal/room"
)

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
