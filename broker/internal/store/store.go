// Package store holds what brokers know: where matches are, and which relays live. Relays can rebuild all of it.
package store

import (
	"context"
	"errors"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/grant"
	"github.com/culvert/culvert/internal/heartbeat"
)

// ErrFull refuses a new record because the store has reached its size limit.
var ErrFull = errors.New("the store is full")

// Store is shared by any number of brokers. No method is atomic over more than one record, and none costs more
// as the fleet grows. A record past its Expires is absent, and an absent record reads as the zero value.
type Store interface {
	// Match returns an app's match.
	Match(ctx context.Context, app, name string) (Match, error)
	// UpdateMatch atomically replaces a match with what change makes of it, and returns the result. A zero result
	// writes nothing. To retry, a store may call change again, even on its own result.
	UpdateMatch(ctx context.Context, app, name string, change func(Match) Match) (Match, error)

	// Relay returns the record of a relay id.
	Relay(ctx context.Context, id string) (Relay, error)
	// UpdateRelay is to relays what UpdateMatch is to matches.
	UpdateRelay(ctx context.Context, id string, change func(Relay) Relay) (Relay, error)
	// Candidates returns up to limit ready relays of a region, or of any if it is empty, last heard first.
	// That is a sample which turns over with every heartbeat, and never prefers a dead relay to a live one.
	Candidates(ctx context.Context, region string, limit int) ([]Relay, error)
	// Regions returns, sorted, the regions named by relay records that would not have expired yet.
	Regions(ctx context.Context) ([]string, error)
}

// Match is a match and its placement.
type Match struct {
	grant.Match
	// RelayID and Run name its relay. Region is that relay's, and is tried first in a move.
	RelayID, Run, Region string
	LastGrant            uint64
	// Room is set for the match of a room.
	Room    heartbeat.Room
	Expires time.Time
}

// Exists is false for the zero value.
func (m Match) Exists() bool { return m.Instance != "" }

// Relay is the last report of a relay's latest run.
type Relay struct {
	api.Relay
	Started      time.Time
	Sequence     uint64
	State        heartbeat.State
	Connections  int
	Registration string
	Heard        time.Time
	Expires      time.Time
}

// Exists is false for the zero value.
func (r Relay) Exists() bool { return r.Run != "" }
