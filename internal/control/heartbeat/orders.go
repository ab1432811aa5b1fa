package heartbeat

import (
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
)

// Action is what an [Order] asks. A relay skips one that it does not know.
type Action string

// The actions.
const (
	Apply   Action = "apply"   // the match's Rules
	Hear    Action = "hear"    // take the match's Lists
	Move    Action = "move"    // send the match's members to renew, unless the relay holds a later placement
	Inspect Action = "inspect" // answer with a [Snapshot]
	Count   Action = "count"   // log the bytes of the match's members now
	Drain   Action = "drain"
	Undrain Action = "undrain"
	Check   Action = "check" // only confirm it, as a sign of life

	Find        Action = "find"         // answer with a [Finding] of the Player
	InspectRoom Action = "inspect_room" // answer with a [Snapshot] of the room with the Code
	EndRoom     Action = "end_room"
	KickClient  Action = "kick_client" // the Client of the room with the Code
)

// Order is something that a broker needs of a relay. Any broker repeats it until a report names its serial.
type Order struct {
	// Serial rises within a run. It is 0 in a correction of the report being answered, which is not kept.
	Serial uint64      `json:"serial,omitempty"`
	Action Action      `json:"action"`
	Match  Match       `json:"match,omitzero"`
	Rules  grant.Rules `json:"rules,omitzero"`
	Player string      `json:"player,omitempty"`
	Code   string      `json:"code,omitempty"`
	Client int32       `json:"client,omitempty"`
	// Lists are those that were written at or after Since, so all of them if that is 0. A queued order has none: the
	// broker that sends it reads them from the store.
	Since uint64      `json:"since,omitempty"`
	Lists grant.Lists `json:"lists,omitempty"`
}

// NeedsRoles reports whether a relay or broker from before [RolesVersion] would lose its meaning.
func (o Order) NeedsRoles() bool { return o.Action == Hear || o.Rules.ChangeHearing() }

// Snapshot is who was in a match when a relay took an [Inspect] order, or in a room at an [InspectRoom].
type Snapshot struct {
	Instance string            `json:"instance"`
	Serial   uint64            `json:"serial"`
	Members  []api.MatchMember `json:"members"`
	// Room is nil for a match, and for a room that the relay does not hold.
	Room *RoomState `json:"room,omitempty"`
}

// RoomInstance stands in for an instance in the snapshot of a room.
func RoomInstance(code string) string { return "room:" + code }

// RoomState is all that an operator sees of a room.
type RoomState struct {
	api.RoomDetails
	Persistent bool `json:"persistent"`
	HasHost    bool `json:"hasHost"`
	// Clients are virtual client ids.
	Clients []int32 `json:"clients"`
}

// MaxFound is the most matches in a [Finding].
const MaxFound = 20

// Finding is the matches that a player was in when a relay took a [Find] order.
type Finding struct {
	Serial  uint64  `json:"serial"`
	Matches []Match `json:"matches,omitempty"`
}
