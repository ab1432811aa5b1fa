package heartbeat

import (
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/grant"
)

// Action is what an [Order] asks. A relay skips one that it does not know.
type Action string

// The actions.
const (
	Apply   Action = "apply"   // the match's Rules
	Move    Action = "move"    // send the match's members to renew, unless the relay holds a later placement
	Inspect Action = "inspect" // answer with a [Snapshot]
	Drain   Action = "drain"
	Undrain Action = "undrain"
)

// Order is something that a broker needs of a relay. Any broker repeats it until a report names its serial.
type Order struct {
	// Serial rises within a run. It is 0 in a correction of the report being answered, which is not kept.
	Serial uint64      `json:"serial,omitempty"`
	Action Action      `json:"action"`
	Match  Match       `json:"match,omitzero"`
	Rules  grant.Rules `json:"rules,omitzero"`
}

// Snapshot is who was in a match when a relay took an [Inspect] order.
type Snapshot struct {
	Instance string            `json:"instance"`
	Serial   uint64            `json:"serial"`
	Members  []api.MatchMember `json:"members"`
}
