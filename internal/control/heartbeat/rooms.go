package heartbeat

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/pipe"
)

// TicketsPath is where a relay has the broker sign tickets for one of its rooms.
const TicketsPath = "/v1/relays/tickets"

const ticketsTimeout = 5 * time.Second

// Room says which grants of a room's match still stand. The relay alone decides that.
type Room struct {
	// Revision orders the states, since one in a heartbeat and one in a ticket request can overtake each other.
	Revision uint64 `json:"revision"`
	// Participants are those that hold tickets and are still in the room.
	Participants []uint64 `json:"seats,omitempty"`
	Ended        bool     `json:"ended,omitempty"`
}

// Latest returns the later of two states.
func (r Room) Latest(other Room) Room {
	if other.Ended || !r.Ended && other.Revision > r.Revision {
		return other
	}
	return r
}

// Refusal says why a participant's grants are void, or is nil if they stand.
func (r Room) Refusal(participant uint64) *pipe.Error {
	switch {
	case r.Ended:
		return pipe.ErrMatchEnded.Errorf("the room has ended, and its pipes with it")
	case !slices.Contains(r.Participants, participant):
		return pipe.ErrKicked.Errorf("the player is no longer in the room: join it, and ask its host for a new ticket")
	}
	return nil
}

// TicketRequest is the body of a POST to [TicketsPath]. The reply is that of /v1/tokens.
type TicketRequest struct {
	RelayID string         `json:"relayId"`
	Run     string         `json:"run"`
	Match   Match          `json:"match"`
	TTL     time.Duration  `json:"ttlNanoseconds"`
	Members []TicketMember `json:"members"`
}

// TicketMember is one member of a [TicketRequest].
type TicketMember struct {
	pipe.Permissions
	Player         string `json:"player"`
	Pipe           string `json:"pipe"`
	BytesPerSecond int    `json:"bytesPerSecond,omitempty"`
	Participant    uint64 `json:"seat"`
}

// Tickets has the broker sign a room's tickets. Unlike the loop's other methods, it is safe for concurrent use.
// Only a refusal that the room's host can act on is an [*api.Error].
func (l *Loop) Tickets(ctx context.Context, request TicketRequest) (tickets api.TokenReply, err error) {
	ctx, cancel := context.WithTimeout(ctx, ticketsTimeout)
	defer cancel()
	err = l.broker.Do(ctx, http.MethodPost, TicketsPath, *l.credential.Load(), request, &tickets)
	if errors.Is(err, api.ErrUnauthorized) {
		err = errors.New("the broker refuses this relay's secret")
	}
	return tickets, err
}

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
