package api

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// EventType says what an [Event] tells. Later versions add types.
type EventType string

// The types of event.
const (
	MatchStarted   EventType = "match.started"
	MatchMoved     EventType = "match.moved"
	MatchEnded     EventType = "match.ended"
	MemberJoined   EventType = "member.joined"
	MemberAway     EventType = "member.away"
	MemberReturned EventType = "member.returned"
	MemberLeft     EventType = "member.left"
)

// Why a match ends, besides pipe.ErrMatchEnded.
const (
	MatchExpired Reason = "expired" // it had no member and no live ticket for ten minutes
	MatchLost    Reason = "lost"    // the brokers forgot it while it had members
)

// Event is the body of a webhook.
type Event struct {
	// ID is the webhook-id header, which is the same for each delivery.
	ID        string    `json:"-"`
	Type      EventType `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      EventData `json:"data"`
}

// EventData always has the app, the match and the instance, which is new each time that a match's name is reused.
type EventData struct {
	App      string `json:"app"`
	Match    string `json:"match"`
	Instance string `json:"instance"`
	Relay    string `json:"relay,omitempty"`
	Region   string `json:"region,omitempty"`
	Pipe     string `json:"pipe,omitempty"`
	Player   string `json:"player,omitempty"`
	Reason   Reason `json:"reason,omitempty"`
	// Message is the game's own reason for a kick or an end.
	Message string `json:"message,omitempty"`
	// Totals are set only for [MemberLeft].
	*Totals
}

// Totals are the time spent connected, and the payload bytes of messages and streams that passed through relays.
type Totals struct {
	Seconds       float64 `json:"seconds"`
	BytesSent     uint64  `json:"bytesSent"`
	BytesReceived uint64  `json:"bytesReceived"`
}

// Usage answers GET /v1/matches/{match}/usage.
type Usage struct {
	Match    string        `json:"match"`
	Instance string        `json:"instance"`
	Ended    bool          `json:"ended"`
	Players  []PlayerUsage `json:"players"`
}

// PlayerUsage covers all of a player's pipes. A second spent in several counts once.
type PlayerUsage struct {
	Player string `json:"player"`
	Totals
}

// MaxReasonSize bounds, in bytes, the game's own reason for a kick or an end.
const MaxReasonSize = 256

// CheckReason returns an error that reads on from the word "reason".
func CheckReason(text string) error {
	switch {
	case len(text) > MaxReasonSize:
		return fmt.Errorf("is %d bytes long: shorten it to %d", len(text), MaxReasonSize)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("must be one line of UTF-8: leave out control characters")
	}
	return nil
}
