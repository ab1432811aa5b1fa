package roomapi

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/roomkey"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/relay/internal/room"
)

// Pipes are the pipes of a relay's rooms. Its callers are authorised, and codes are as they spelt them.
type Pipes interface {
	Tickets(ctx context.Context, code string, body []byte) (api.TokenReply, error)
	Members(code string) (api.Match, error)
	// SetPermissions takes an empty pipe for all of the player's.
	SetPermissions(code, player, pipe string, body []byte) error
}

// These routes answer as the broker's do, so that one client can read both.

func (s *server) issueTickets(c call) error {
	body, err := s.pipeRequest(c)
	if err != nil {
		return err
	}
	if err := s.verifySignature(c, "", body); err != nil {
		return err
	}
	tickets, err := s.Pipes.Tickets(c.r.Context(), c.code, body)
	if err == nil {
		reply.WriteJSON(c.w, http.StatusOK, tickets)
	}
	return err
}

func (s *server) listMembers(c call) error {
	if _, err := s.pipeRequest(c); err != nil {
		return err
	}
	match, err := s.Pipes.Members(c.code)
	if err == nil {
		reply.WriteJSON(c.w, http.StatusOK, match)
	}
	return err
}

func (s *server) setPermissions(c call) error {
	body, err := s.pipeRequest(c)
	if err != nil {
		return err
	}
	// A misspelt or empty pipe must not widen the change to every pipe.
	query, err := url.ParseQuery(c.r.URL.RawQuery)
	name := query.Get("pipe")
	if err != nil || len(query) > 1 || len(query) == 1 && (name == "" || len(query["pipe"]) > 1) {
		return reply.Invalid("the query must be one escaped ?pipe=NAME, or absent for all of the player's pipes")
	}
	if err := s.verifySignature(c, name, body); err != nil {
		return err
	}
	return c.answerDone(s.Pipes.SetPermissions(c.code, c.player, name, body))
}

// verifySignature guards the routes that can let someone into a pipe, since a host token crosses the network in the clear.
func (s *server) verifySignature(c call, pipe string, body []byte) error {
	request := roomkey.Request{HostToken: reply.Bearer(c.r), Player: c.player, Pipe: pipe, Body: body}
	switch key, isHost := s.Rooms.HostKey(c.code, request.HostToken); {
	case s.permits(admin, request.HostToken, c.code):
	case !isHost:
		return errUnauthorized
	case !key.VerifyRequest(request, c.r.Header.Get(roomkey.Header)):
		return reply.Unauthorized("this room's host has a key, so each request needs a fresh " + roomkey.Header +
			" header beside the host token: make the call through the host's SDK")
	}
	return nil
}

// pipeRequest returns the body, if the relay has pipes.
func (s *server) pipeRequest(c call) ([]byte, error) {
	if s.Pipes == nil {
		return nil, reply.Refuse(http.StatusConflict, api.ErrNoBroker,
			"this relay has no broker, so it carries no pipes: run culvert serve, or give the relay --broker")
	}
	return reply.ReadBody(c.r, 0)
}

func refuseAsBroker(w http.ResponseWriter, err error) {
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
