// Package heartbeat is how a relay tells a broker that it lives and what it holds, and hears back keys, the
// time and orders. Both ends ignore fields they do not know, so a fleet can be upgraded one process at a time.
package heartbeat

import (
	"encoding/hex"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/pipe"
)

const (
	Path = "/v1/relays/heartbeat"
	// Version rises when one end must know what the other understands. Each states its own, and the newer adapts.
	Version = 3
	// ActivityVersion is the first in which a relay reports its members' comings, goings and bytes.
	ActivityVersion = 3
	// RolesVersion is the first in which a relay enforces roles and hearing lists.
	RolesVersion = 2
	Interval     = time.Second
	// MaxMatches is about the most matches and rules in one report, which with the longest names, a full match's
	// rules, codes and snapshots stays under MaxReportSize.
	MaxMatches    = 500
	MaxReportSize = 16 << 20
)

// ErrDuplicateRelay refuses a report because a later run with the same relay id is alive.
const ErrDuplicateRelay pipe.Reason = "duplicate_relay"

// Credential is a relay's bearer token. It is not the secret itself, so seeing it does not forge renewals.
func Credential(relaySecret string) string {
	key := token.Derive([]byte(relaySecret), "heartbeat")
	return hex.EncodeToString(key[:])
}

// State says what a relay is fit for. A broker places no match on a relay in a state it does not know.
type State string

const (
	Starting State = "starting" // it has no keys yet, so it could not check a token
	Ready    State = "ready"
	Draining State = "draining" // it keeps its matches, and takes no new ones
	Drained  State = "drained"  // its matches can move at once, but for those of rooms
	Stopping State = "stopping" // its matches can move at once
)

// Report is one heartbeat. It is safe to repeat.
type Report struct {
	Version int `json:"version"`
	Description
	// Started orders the runs of a relay, and Sequence the reports of a run.
	Started  time.Time `json:"started"`
	Sequence uint64    `json:"sequence"`
	State    State     `json:"state"`
	// Matches are those that have changed, or that the broker has not been told of lately.
	Matches []Match `json:"matches,omitempty"`
	// Codes are to rooms what Matches are to matches.
	Codes []Code `json:"codes,omitempty"`
	// Obeyed is the serial of the last order carried out.
	Obeyed    uint64     `json:"obeyed,omitempty"`
	Snapshots []Snapshot `json:"snapshots,omitempty"`
	Findings  []Finding  `json:"findings,omitempty"`
	Activity  Activity   `json:"activity,omitzero"`
}

// Description is how a relay is reached, and how full it is.
type Description struct {
	Relay api.Relay `json:"relay"`
	// RegionName is for people.
	RegionName string    `json:"regionName,omitempty"`
	Probe      api.Probe `json:"probe,omitzero"`
	// RoomAddress is the host and UDP port of its rooms, and RoomAPI the URL of their API, if it has them.
	RoomAddress string `json:"roomAddress,omitempty"`
	RoomAPI     string `json:"roomApi,omitempty"`
	// RoomWeb is the URL of its rooms for browsers, if they can reach them.
	RoomWeb     string `json:"roomWeb,omitempty"`
	Connections int    `json:"connections"`
	// Capacity is the number of connections at which it takes no new matches. Zero is no limit.
	Capacity int `json:"capacity,omitempty"`
	// AtShare are the apps whose new matches it would refuse.
	AtShare []string       `json:"atShare,omitempty"`
	Usage   api.RelayUsage `json:"usage,omitzero"`
}

// Match is a match as one relay holds it. With no members, it has emptied.
type Match struct {
	App          string      `json:"app"`
	Name         string      `json:"name"`
	Instance     string      `json:"instance"`
	Generation   uint64      `json:"generation"`
	Members      int         `json:"members"`
	Room         Room        `json:"room,omitzero"`
	Rules        grant.Rules `json:"rules,omitzero"`
	StayInRegion bool        `json:"stayInRegion,omitempty"`
	// Roles says that it has had a role or a list, and Hearing is the digest of its lists. Those are sent only once a
	// [Hear] order has shown that the store lacks some.
	Roles   bool        `json:"roles,omitempty"`
	Hearing uint64      `json:"hearing,omitempty"`
	Lists   grant.Lists `json:"lists,omitempty"`
}

// NewMatch returns the wire form of a match.
func NewMatch(m grant.Match, members int) Match {
	return Match{
		App: m.App, Name: m.Name, Instance: m.Instance, Generation: m.Generation, StayInRegion: m.StayInRegion,
		Members: members,
	}
}

// Identity is the inverse of [NewMatch].
func (m Match) Identity() grant.Match {
	return grant.Match{
		App: m.App, Name: m.Name, Instance: m.Instance, Generation: m.Generation, StayInRegion: m.StayInRegion,
	}
}

// Reply answers a [Report].
type Reply struct {
	Version int          `json:"version"`
	Time    time.Time    `json:"time"`
	Keys    token.KeySet `json:"keys"`
	// Registration changes to ask for a full report. Unlike a flag, that survives the loss of any reply.
	Registration string  `json:"registration"`
	Orders       []Order `json:"orders,omitempty"`
	// Taken are those of the reported codes that another relay holds.
	Taken []string `json:"taken,omitempty"`
	// Recorded is the report's Activity.Through, once all of that is in the store.
	Recorded uint64 `json:"recorded,omitempty"`
	// Apps is how many the broker has keys for.
	Apps int `json:"apps,omitempty"`
}
