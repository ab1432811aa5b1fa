package roomapi

import (
	"errors"
	"net/http"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/reply"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay/internal/room"
)

// issueTickets answers as the broker's /v1/tokens does, so that one client can read both.
func (s *server) issueTickets(c call) error {
	if s.Tickets == nil {
		return reply.Refuse(http.StatusConflict, api.ErrNoBroker,
			"this relay has no broker, so it carries no pipes: run culvert serve, or give the relay --broker")
	}
	body, err := readBody(c.r, api.MaxBodySize)
	if errors.Is(err, errTooLarge) {
		return reply.Refuse(http.StatusRequestEntityTooLarge, pipe.ErrTooLarge, "%v", err)
	}
	if err != nil {
		return reply.Invalid("the body did not arrive whole: send the request again")
	}
	tickets, err := s.Tickets(c.r.Context(), c.code, body)
	if err == nil {
		reply.WriteJSON(c.w, http.StatusOK, tickets)
	}
	return err
}

func refuseTickets(w http.ResponseWriter, err error) {
	refusal, worded := errors.AsType[*api.Error](err)
	switch {
	case worded:
	case errors.Is(err, errUnauthorized):
		refusal = reply.Unauthorized(`send this room's host token, or the admin token, as "Authorization: Bearer TOKEN"`)
	case errors.Is(err, room.ErrNoRoom):
		refusal = reply.Refuse(http.StatusNotFound, api.ErrNotFound, "%v", room.ErrNoRoom)
	default: // the error may name the broker's private address, and any player can be a host
		refusal = reply.TryAgain(api.ErrUnavailable, "the relay cannot get tickets from its broker now: try again")
	}
	reply.WriteRefusal(w, refusal)
}
