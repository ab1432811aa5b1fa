// Package store holds what brokers know: where matches are, and which relays live. Relays can rebuild all but the journals.
// The JSON of its records is what Redis holds, and brokers of two releases may share that.
package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/journal"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

// ErrFull refuses a new record because the store has reached its size limit.
var ErrFull = errors.New("the store is full")

// SnapshotLifetime is how long a snapshot waits for the request that asked for it.
const SnapshotLifetime = 10 * time.Second

// Store is shared by any number of brokers. No method is atomic over more than one record, and none costs more
// as the fleet grows. A record past its Expires is absent, and an absent record reads as the zero value.
type Store interface {
	// Age returns how long the store has been in use without a break. A young store may lack what relays have yet
	// to report. Brokers must call it every 500 ms, since a shared store takes a long silence for a break.
	Age(ctx context.Context) (time.Duration, error)

	// Match returns an app's match.
	Match(ctx context.Context, app, name string) (Match, error)
	// UpdateMatch atomically replaces a match with what change makes of it, and returns the result. A zero result
	// writes nothing. To retry, a store may call change again, even on its own result.
	UpdateMatch(ctx context.Context, app, name string, change func(Match) Match) (Match, error)
	// Hearing and UpdateHearing are Match and UpdateMatch with the match's Lists, which the others need neither read nor
	// write. So only these cost more as a table grows.
	Hearing(ctx context.Context, app, name string) (Match, error)
	UpdateHearing(ctx context.Context, app, name string, change func(Match) Match) (Match, error)
	// OccupiedMatches returns, by [Match.SortKey], up to limit occupied matches whose names start with prefix and
	// whose keys follow after. Only the last page is short.
	OccupiedMatches(ctx context.Context, prefix, after string, limit int) ([]Match, error)

	// Journal and UpdateJournal are Match and UpdateMatch for a match's events and usage.
	Journal(ctx context.Context, app, name string) (journal.Journal, error)
	UpdateJournal(ctx context.Context, app, name string, change func(journal.Journal) journal.Journal) (journal.Journal, error)
	// DueJournals names up to limit of an app's journals whose Due has come, the earliest first. It also counts all
	// that have undelivered events.
	DueJournals(ctx context.Context, app string, limit int) (names []string, waiting int, _ error)

	// Relay returns the record of a relay id.
	Relay(ctx context.Context, id string) (Relay, error)
	// UpdateRelay is to relays what UpdateMatch is to matches.
	UpdateRelay(ctx context.Context, id string, change func(Relay) Relay) (Relay, error)
	// Candidates returns up to limit ready relays of a region, or of any if it is empty, last heard first.
	// That is a sample which turns over with every heartbeat, and never prefers a dead relay to a live one.
	Candidates(ctx context.Context, region string, limit int) ([]Relay, error)
	// Regions returns, sorted, the regions named by relay records that would not have expired yet.
	Regions(ctx context.Context) ([]string, error)
	// Relays returns, by id, up to limit relays whose ids follow after. Only the last page is short.
	Relays(ctx context.Context, after string, limit int) ([]Relay, error)

	// Announce passes a relay's id to every broker that listens, so that they read its record. It may be lost.
	Announce(ctx context.Context, relayID string)
	// Listen calls heard, which must not block, with each announcement until ctx ends. It outlasts any outage.
	Listen(ctx context.Context, heard func(relayID string))

	// PutSnapshot keeps a snapshot for [SnapshotLifetime], unless its instance has one with a higher serial.
	PutSnapshot(ctx context.Context, snapshot heartbeat.Snapshot) error
	// Snapshot returns the snapshot of a match instance.
	Snapshot(ctx context.Context, instance string) (heartbeat.Snapshot, error)

	// Room returns the record of a room code.
	Room(ctx context.Context, code string) (Room, error)
	// UpdateRoom is to rooms what UpdateMatch is to matches. A result that exists but has expired deletes the
	// record, and the zero value is returned.
	UpdateRoom(ctx context.Context, code string, change func(Room) Room) (Room, error)
	// ListedRooms returns, by code, up to limit listed rooms whose codes follow after, of a region or of any if it
	// is empty. Only the last page is short.
	ListedRooms(ctx context.Context, region, after string, limit int) ([]Room, error)
	// RoomsInUse is ListedRooms for every room, listed or not, but for no spare code.
	RoomsInUse(ctx context.Context, after string, limit int) ([]Room, error)

	// Close releases the store's connections. What it holds stays for other brokers.
	Close() error
}

// Match is a match and its placement.
type Match struct {
	grant.Match
	// RelayID and Run name its relay. Region is that relay's, and is tried first in a move.
	RelayID   string      `json:"relayId"`
	Run       string      `json:"run"`
	Region    string      `json:"region"`
	LastGrant uint64      `json:"lastGrant"`
	Rules     grant.Rules `json:"rules,omitzero"`
	// Left is the placement before this one, whose players may linger there for a few seconds.
	Left Placement `json:"left,omitzero"`
	// Preferred are the regions that its party measured, best first, which are tried next.
	Preferred []string `json:"preferred,omitempty"`
	// Ended are the last few instances of this name that were ended, whose players must not come back.
	Ended []string `json:"ended,omitempty"`
	// EndConfirmed says that this instance's end is known to hold. A broker that drops it only asks the relay again.
	EndConfirmed bool `json:"endConfirmed,omitempty"`
	// Room is set for the match of a room.
	Room heartbeat.Room `json:"room,omitzero"`
	// Roles says that it has had a role, a list or a rule on hearing, and so needs a relay that enforces those.
	Roles bool `json:"roles,omitempty"`
	// Lists are stored apart. Hearing is their digest, and HearingSize their size. With no digest there are none.
	Lists       grant.Lists `json:"-"`
	Hearing     uint64      `json:"hearing,omitempty"`
	HearingSize int         `json:"hearingSize,omitempty"`
	// Members is the count that its relay last reported.
	Members int       `json:"members,omitempty"`
	Expires time.Time `json:"expires"`
}

// Placement is one stay of a match on a run of a relay.
type Placement struct {
	RelayID    string `json:"relayId"`
	Run        string `json:"run"`
	Generation uint64 `json:"generation"`
}

// Exists is false for the zero value.
func (m Match) Exists() bool { return m.Instance != "" }

// NeedsRoles reports whether a broker that knows no roles would do harm by using the record.
func (m Match) NeedsRoles() bool { return m.Roles }

// Occupied reports whether anyone is playing in it.
func (m Match) Occupied() bool { return m.Members > 0 && !m.Rules.Ended }

// SortKey orders matches by name, and then by app.
func (m Match) SortKey() string { return SortKey(m.App, m.Name) }

// SortKey joins with a byte that no name has, and that sorts first.
func SortKey(app, name string) string { return name + "\x00" + app }

// SplitSortKey is the inverse of [SortKey].
func SplitSortKey(key string) (app, name string) {
	name, app, _ = strings.Cut(key, "\x00")
	return app, name
}

// Relay is the last report of a relay's latest run.
type Relay struct {
	api.Relay   `json:"relay"`
	Version     int             `json:"version,omitempty"`
	Started     time.Time       `json:"started"`
	Sequence    uint64          `json:"sequence"`
	State       heartbeat.State `json:"state"`
	Connections int             `json:"connections"`
	Capacity    int             `json:"capacity,omitempty"`
	AtShare     []string        `json:"atShare,omitempty"`
	RegionName  string          `json:"regionName,omitempty"`
	Probe       api.Probe       `json:"probe,omitzero"`
	RoomAddress string          `json:"roomAddress,omitempty"`
	RoomAPI     string          `json:"roomApi,omitempty"`
	RoomWeb     string          `json:"roomWeb,omitempty"`
	Usage       api.RelayUsage  `json:"usage,omitzero"`
	// Findings are its last few answers to searches, oldest first.
	Findings []heartbeat.Finding `json:"findings,omitempty"`
	// Orders are those that it has yet to confirm, oldest first.
	Orders       []heartbeat.Order `json:"orders,omitempty"`
	LastOrder    uint64            `json:"lastOrder,omitempty"`
	Registration string            `json:"registration"`
	Heard        time.Time         `json:"heard"`
	Expires      time.Time         `json:"expires"`
	// Unreachable says that it has failed a broker's check since its last report.
	Unreachable bool `json:"unreachable,omitempty"`
}

// Exists is false for the zero value.
func (r Relay) Exists() bool { return r.Run != "" }

// NeedsRoles is as for a match.
func (r Relay) NeedsRoles() bool { return slices.ContainsFunc(r.Orders, heartbeat.Order.NeedsRoles) }

// Room says which relay holds a room code.
type Room struct {
	Code    string `json:"code"`
	RelayID string `json:"relayId"`
	Run     string `json:"run"`
	Region  string `json:"region"`
	// InUse is false for a spare code.
	InUse bool `json:"inUse,omitempty"`
	// Listing is nil for a room that is not listed.
	Listing *api.RoomDetails `json:"listing,omitempty"`
	Expires time.Time        `json:"expires"`
}

// Exists is false for the zero value.
func (r Room) Exists() bool { return r.Code != "" }
