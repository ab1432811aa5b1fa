package heartbeat

import (
	"time"

	"github.com/culvert/culvert/broker/api"
)

// Code is a room code that a relay holds, for a room or in reserve for one.
type Code struct {
	Code string `json:"code"`
	// Gone gives the code up.
	Gone bool `json:"gone,omitempty"`
	// InUse is false for a spare.
	InUse bool `json:"inUse,omitempty"`
	// Listing is set for a room that is listed.
	Listing *api.RoomDetails `json:"listing,omitempty"`
}

// Directory is a relay's side of the fleet's room directory. The [Loop]'s goroutine calls it.
type Directory interface {
	// Due returns the codes for the next report, and whether news was left over.
	Due(now time.Time) (codes []Code, more bool)
	// Acknowledge says that the broker has the result of the last Due, except for those that another relay holds.
	Acknowledge(now time.Time, sent []Code, taken []string)
	// ResendAll makes every code due.
	ResendAll()
}
