// Package reply words and writes the JSON answers of the broker's API, which a relay also gives for tickets.
package reply

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/pipe"
)

// Refuse returns a refusal with a formatted message.
func Refuse(status int, code api.Reason, format string, args ...any) *api.Error {
	return &api.Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid refuses a request whose field is missing, malformed or out of range.
func Invalid(format string, args ...any) *api.Error {
	return Refuse(http.StatusBadRequest, api.ErrInvalidRequest, format, args...)
}

// Unauthorized refuses a request's credentials.
func Unauthorized(message string) *api.Error {
	return Refuse(http.StatusUnauthorized, api.ErrUnauthorized, "%s", message)
}

// TryAgain refuses a request that may succeed a second later.
func TryAgain(code api.Reason, format string, args ...any) *api.Error {
	refusal := Refuse(http.StatusServiceUnavailable, code, format, args...)
	refusal.RetryAfter = time.Second
	return refusal
}

// WriteRefusal answers with a refusal's status, headers and body.
func WriteRefusal(w http.ResponseWriter, refusal *api.Error) {
	if refusal.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((refusal.RetryAfter+time.Second-1)/time.Second)))
	}
	WriteJSON(w, refusal.Status, api.ErrorReply{Error: refusal})
}

// WriteJSON answers with a body that no cache keeps.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // fails only when the caller has gone
}

// ReadBody is [httpserve.ReadBody], with its failures as refusals.
func ReadBody(r *http.Request, atLeast int) ([]byte, error) {
	body, err := httpserve.ReadBody(r, atLeast)
	switch {
	case errors.Is(err, httpserve.ErrBodyTooLarge):
		return nil, Refuse(http.StatusRequestEntityTooLarge, pipe.ErrTooLarge, "%v", err)
	case err != nil:
		return nil, Invalid("%v", err)
	}
	return body, nil
}

// Bearer returns a request's bearer token exactly as it was sent, or "".
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return token
}

// Match describes a match from its members.
func Match(name string, relay api.MatchRelay, members []api.MatchMember) api.Match {
	match := api.Match{Match: name, Relay: relay, Pipes: []string{}, Members: append([]api.MatchMember{}, members...)}
	for _, member := range members {
		match.Pipes = append(match.Pipes, member.Pipe)
	}
	slices.Sort(match.Pipes)
	match.Pipes = slices.Compact(match.Pipes)
	return match
}
