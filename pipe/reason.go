package pipe

import (
	"errors"
	"fmt"
	"time"
)

// Reason names why something was refused or closed. Its text is what travels on the wire and in the
// broker's "code" field, so a peer may send one that this version does not list. Test with [errors.Is].
type Reason string

func (r Reason) Error() string { return string(r) }

// Why a join is refused.
const (
	ErrTicketInvalid Reason = "ticket_invalid" // the ticket lacks a field, or names no transport the client has
	ErrTokenInvalid  Reason = "token_invalid"  // the token is malformed, altered or unsigned
	ErrTokenExpired  Reason = "token_expired"  // the token was not used in time
	ErrTokenSpent    Reason = "token_spent"    // the token has been used
	ErrWrongRelay    Reason = "wrong_relay"    // the token is for another relay, or an earlier run of this one
	ErrWrongPlayer   Reason = "wrong_player"   // the connection belongs to another app or player
	ErrClockSkew     Reason = "clock_skew"     // the broker's and the relay's clocks differ by over 30 s
	ErrPinMismatch   Reason = "pin_mismatch"   // the server's certificate is not the pinned one
	ErrUnreachable   Reason = "unreachable"    // no transport got through to the relay
	ErrBusy          Reason = "busy"           // the relay is there, but has too many connections starting at once
	ErrMessagesLost  Reason = "messages_lost"  // reliable messages did not reach a member, or may not have
	ErrLimitReached  Reason = "limit_reached"  // a limit, which the message names; it refuses streams too
)

// Why a message is refused. The pipe stays open.
const (
	ErrTooLarge     Reason = "too_large"     // over the limit that the message names
	ErrNotPermitted Reason = "not_permitted" // the member may not send
	ErrRateLimited  Reason = "rate_limited"  // over the rate that the message names
	ErrBacklogFull  Reason = "backlog_full"  // a reliable message would have had to wait
)

// Why a stream is refused or ends. The pipe stays open.
const (
	ErrNoSuchMember Reason = "no_such_member" // the other player is not in the pipe, or has left it
	ErrRefused      Reason = "refused"        // the other member turned the stream down, or gave it up
	ErrStreamClosed Reason = "stream_closed"  // one of the two members closed it
)

// Why a member is reached through the relay and not directly, besides [ErrUnreachable] and [ErrTimeout].
const (
	ErrPathSlower    Reason = "path_slower"    // the way through the relay is faster
	ErrPathWithdrawn Reason = "path_withdrawn" // the relay no longer allows a direct path, or has gone silent
)

// Why a member loses a pipe, or a connection ends.
const (
	ErrLeft               Reason = "left"                // the member chose to go
	ErrReplaced           Reason = "replaced"            // the same player joined the pipe again
	ErrKicked             Reason = "kicked"              // the game server removed the member
	ErrMatchEnded         Reason = "match_ended"         // the game server ended the match
	ErrMoved              Reason = "moved"               // the match is on another relay now
	ErrSlowReceiver       Reason = "slow_receiver"       // the member did not take what was sent to it
	ErrShutdown           Reason = "shutdown"            // the relay is stopping
	ErrConnectionLost     Reason = "connection_lost"     // the transport failed
	ErrTimeout            Reason = "timeout"             // the peer stopped answering
	ErrJoinTimeout        Reason = "join_timeout"        // the connection held no pipe for too long
	ErrProtocol           Reason = "protocol_error"      // the peer sent a malformed or forbidden frame
	ErrUnsupportedVersion Reason = "unsupported_version" // the two ends share no protocol version
)

// Error is a refusal or a close: a reason for programs, and a message that tells people the cure.
// It matches its reason under [errors.Is].
type Error struct {
	Reason  Reason
	Message string
	// Remote is set when the other end said so.
	Remote bool
	// Temporary is set when trying again with a fresh ticket may work, no sooner than RetryAfter.
	Temporary  bool
	RetryAfter time.Duration
}

// Errorf returns an [Error] with a formatted message.
func (r Reason) Errorf(format string, args ...any) *Error {
	return &Error{Reason: r, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Message == "" {
		return string(e.Reason)
	}
	return string(e.Reason) + ": " + e.Message
}

// Unwrap returns the reason.
func (e *Error) Unwrap() error { return e.Reason }

// ReasonOf returns the reason in err's chain, or "" if there is none.
func ReasonOf(err error) Reason {
	reason, _ := errors.AsType[Reason](err)
	return reason
}
