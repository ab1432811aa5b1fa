package api

import (
	"time"

	"github.com/culvert/culvert/pipe"
)

// Match answers GET /v1/matches/{match}.
type Match struct {
	Match string     `json:"match"`
	Relay MatchRelay `json:"relay"`
	// Pipes are those that have members, by name.
	Pipes   []string      `json:"pipes"`
	Members []MatchMember `json:"members"`
}

// MatchRelay is the relay that a match is on.
type MatchRelay struct {
	ID     string `json:"id"`
	Region string `json:"region"`
	// Answered is false if the relay did not say who is there. The match's pipes and members are then empty.
	Answered bool `json:"answered"`
}

// MatchMember is one player in one pipe, with the permissions now in force.
type MatchMember struct {
	Player string `json:"player"`
	Pipe   string `json:"pipe"`
	pipe.Permissions
	// Role has the hearing that is in force.
	pipe.Role
	JoinedAt time.Time `json:"joinedAt"`
	// Away says that the member has lost its connection, which Link describes, and may be back.
	Away bool `json:"away,omitempty"`
	Link Link `json:"link"`
}

// Link describes a player's connection as the relay sees it. The player's other pipes share it.
type Link struct {
	Transport string `json:"transport"`
	// Sealed says that small unreliable messages travel as sealed datagrams, beside the transport.
	Sealed bool    `json:"sealed"`
	RTTMs  float64 `json:"rttMs"`
	// Loss is the share of the relay's packets to the player that were lost, from 0 to 1.
	Loss float64 `json:"loss"`
	// Drops counts, by reason, the messages to or from the player that the relay discarded.
	Drops map[string]uint64 `json:"drops"`
	// Reconnects counts the times that the player has joined this pipe again on this relay.
	Reconnects int `json:"reconnects"`
}

// PermissionChange is the body of PATCH /v1/matches/{match}/players/{player}. Nil leaves a permission as it is.
// False takes it from all of the player's tickets, later ones too. True gives it to the tickets issued so far,
// and leaves later ones as they say.
type PermissionChange struct {
	Send    *bool `json:"send,omitempty"`
	Receive *bool `json:"receive,omitempty"`
	// Hearing, unless it is empty, replaces that of the tickets issued so far. It needs a pipe, and is not for rooms.
	Hearing pipe.Hearing `json:"hearing,omitempty"`
}

// HearingChange is the body of PATCH /v1/matches/{match}/hearing.
type HearingChange struct {
	// Hears maps listeners to the speakers that replace their lists. Other listeners keep theirs.
	Hears map[string][]string `json:"hears"`
}
