package api

import (
	"time"

	"github.com/culvert/culvert/pipe"
)

// The limits of a token request.
const (
	MaxBodySize = 1 << 20
	MaxMembers  = 1000
	// DefaultTTL is long enough for a level to load.
	DefaultTTL = 5 * time.Minute
	MaxTTL     = time.Hour
)

// TokenRequest is the body of POST /v1/tokens.
type TokenRequest struct {
	Match   string   `json:"match"`
	Members []Member `json:"members"`
	// Region is where a new match is placed. Empty means any. It does not move a match that has a relay.
	Region string `json:"region,omitempty"`
	// Players, instead of Region, has a new match placed in the region that is best for them all.
	Players []Measurements `json:"players,omitempty"`
	// StayInRegion makes a new match wait, when its region has lost its last relay, rather than move to another.
	StayInRegion bool `json:"stayInRegion,omitempty"`
	// TTLSeconds is how long the tokens can wait to be used. Zero means [DefaultTTL].
	TTLSeconds int `json:"ttlSeconds,omitempty"`
}

// Member asks for one player's ticket to one pipe.
type Member struct {
	Player string `json:"player"`
	Pipe   string `json:"pipe"`
	// Send and Receive are true when nil. Write new(false) to withhold one.
	Send    *bool `json:"send,omitempty"`
	Receive *bool `json:"receive,omitempty"`
	// Direct lets the member's address be revealed to other members who have it too.
	Direct bool `json:"direct,omitempty"`
	// BytesPerSecond caps what the member sends. Zero leaves it to the relay.
	BytesPerSecond int `json:"bytesPerSecond,omitempty"`

	// The rest are its [pipe.Role], which a room's tickets and an owner's admissions cannot have.

	// Hearing says whose messages it gets.
	Hearing pipe.Hearing `json:"hearing,omitempty"`
	// Hidden keeps it out of every other player's roster and events. It cannot send, and has no direct path.
	Hidden bool `json:"hidden,omitempty"`
	// Metadata is up to [pipe.MaxMetadataSize] bytes of text, which every roster shows.
	Metadata string `json:"metadata,omitempty"`
	// Loudest, unless it is 0, is how many speakers it gets at a time, of the messages that carry a level.
	Loudest int `json:"loudest,omitempty"`
	// Director lets it write the pipe's hearing table.
	Director bool `json:"director,omitempty"`
}

// HasRole reports whether it asks for more than an ordinary player has.
func (m Member) HasRole() bool {
	return m.Hearing.OrAll() != pipe.HearAll || m.Hidden || m.Metadata != "" || m.Loudest != 0 || m.Director
}

// TokenReply answers a [TokenRequest] with one ticket for each member, in the same order.
type TokenReply struct {
	Tickets []Ticket `json:"tickets"`
}

// Admission tells the owner of a direct pipe whom a one-time token stands for. The observer gets the same token in
// a [Ticket].
type Admission struct {
	Token string `json:"token"`
	Member
	// TTLSeconds is how long the token can wait to be used. Zero means [DefaultTTL].
	TTLSeconds int `json:"ttlSeconds,omitempty"`
}
