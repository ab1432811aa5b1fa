package api

import (
	"time"

	"github.com/culvert/culvert/pipe"
)

// The codes of the broker's own refusals. It also uses reasons from package pipe.
const (
	ErrInvalidRequest Reason = "invalid_request" // a field is missing, malformed or out of range
	ErrUnknownField   Reason = "unknown_field"   // the request has a field that the route does not take
	ErrUnauthorized   Reason = "unauthorized"    // the key or secret is missing, wrong or too old
	ErrNotFound       Reason = "not_found"       // there is no such route
	ErrUnknownRegion  Reason = "unknown_region"  // no relay has announced the region
	ErrUnknownMatch   Reason = "unknown_match"   // the broker does not know the match, or this instance of it
	ErrNoRelay        Reason = "no_relay"        // no relay can take the match now
	ErrUnconfirmed    Reason = "unconfirmed"     // the order is stored, but the relay is silent and may not enforce it yet
	ErrNoPublicURL    Reason = "no_public_url"   // the broker knows no address of its own that players can reach
	ErrUnavailable    Reason = "unavailable"     // the broker cannot answer now
)

// Reason is the code of a refusal. Test with [errors.Is].
type Reason = pipe.Reason

// Error is the broker's refusal of a request. It matches its code under [errors.Is].
type Error struct {
	Code Reason `json:"code"`
	// Message names the field and the cure.
	Message string `json:"message"`
	// Status is the HTTP status, and RetryAfter the Retry-After header.
	Status     int           `json:"-"`
	RetryAfter time.Duration `json:"-"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }

// ErrorReply is the body of every failure.
type ErrorReply struct {
	Error *Error `json:"error"`
}
