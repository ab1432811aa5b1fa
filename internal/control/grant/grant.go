// Package grant describes a membership, as the broker issues it and the hub admits it.
package grant

import (
	"time"

	"github.com/culvert/culvert/pipe"
)

// RoomApp stands in for the app of every room's match. No API key can have it.
const RoomApp = ":rooms"

// Match is one instance of a match, in one placement. Its JSON is part of the record that brokers store.
type Match struct {
	App  string `json:"app"`
	Name string `json:"name"`
	// Instance is random, and new each time the name is reused. It alone identifies the match.
	Instance string `json:"instance"`
	// Generation rises each time the match is placed on a relay.
	Generation uint64 `json:"generation"`
	// StayInRegion forbids a move to another region.
	StayInRegion bool `json:"stayInRegion,omitempty"`
}

// Grant is the membership that one ticket starts. It outlives the token, through renewals.
type Grant struct {
	// ID rises with each ticket request for the match, so a kick can void all earlier grants and no later one.
	ID          uint64
	Match       Match
	Pipe        string
	Player      string
	Permissions pipe.Permissions
	pipe.Role
	// BytesPerSecond caps what the member sends. Zero leaves it to the relay.
	BytesPerSecond int
	// Participant ties the grant of a room's match to one player's time in that room.
	Participant uint64
}

// HasRole reports whether it is more than an ordinary player's.
func (g Grant) HasRole() bool { return g.Role != pipe.Role{} }

// Pass is a token whose signature, audience and lifetime have been checked, but not whether it is spent.
type Pass struct {
	Grant
	TokenID string
	// ValidUntil is when the token stops verifying, leeway included. Its use must be remembered until then.
	ValidUntil time.Time
	// Renewal is the secret handed to whoever spends the token.
	Renewal string
	// Renewed says that the token came of such a secret, so its player has joined before.
	Renewed bool
	// Rules are those on this grant when the token was issued, which the relay may not have heard yet.
	Rules Rules
}
