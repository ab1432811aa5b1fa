package grant

import (
	"time"

	"github.com/culvert/culvert/pipe"
)

// CountInterval is how often a relay reports the bytes of members whose presence has not changed.
const CountInterval = 10 * time.Second

// Kind is what an [Activity] tells. A broker skips one that it does not know.
type Kind string

// The first four are about a member, and the others about its match.
const (
	Joined    Kind = "joined" // for the first time, or again
	Away      Kind = "away"
	Left      Kind = "left"
	Connected Kind = "connected" // as it was before
	Ended     Kind = "ended"     // it follows the leaving of all members
	Counted   Kind = "counted"   // it follows the counts that an order asked for
)

// Activity is one entry of a relay's log of its members.
type Activity struct {
	// Serial rises within a run of the relay.
	Serial uint64    `json:"serial"`
	At     time.Time `json:"at"`
	Kind   Kind      `json:"kind"`
	Match  Match     `json:"-"`

	Grant  uint64 `json:"grant,omitempty"`
	Pipe   string `json:"pipe,omitempty"`
	Player string `json:"player,omitempty"`
	// New is what has passed since the member's last entry. Total is all since it came to this relay at Since, which
	// serves a store that has lost the earlier entries.
	New   Bytes     `json:"new,omitzero"`
	Total Bytes     `json:"total,omitzero"`
	Since time.Time `json:"since,omitzero"`

	Reason  pipe.Reason `json:"reason,omitempty"`
	Message string      `json:"message,omitempty"`
	// Order is the serial of the order that a [Counted] answers.
	Order uint64 `json:"order,omitempty"`
}

// Bytes counts the payload of messages and streams that a member has sent, and that was queued for it.
type Bytes struct {
	Sent     uint64 `json:"sent,omitempty"`
	Received uint64 `json:"received,omitempty"`
}

// Plus adds two counts.
func (b Bytes) Plus(other Bytes) Bytes {
	return Bytes{b.Sent + other.Sent, b.Received + other.Received}
}
