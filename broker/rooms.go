package broker

import (
	"context"
	"net/http"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/reply"
)

// issueForRoom signs what a relay asks for one of its rooms. The relay has checked the caller and the members.
func (b *Broker) issueForRoom(r *http.Request) (any, error) {
	var request heartbeat.TicketRequest
	if err := b.readFromRelay(r, &request); err != nil {
		return nil, err
	}
	if request.Match.App != grant.RoomApp || request.Match.Instance == "" || request.TTL <= 0 ||
		request.TTL > api.MaxTTL || len(request.Members) > api.MaxMembers {
		return nil, reply.Invalid("a relay may ask only for a room's tickets, within the limits of /v1/tokens")
	}
	return b.quotas.serve(r, account{app: grant.RoomApp}, func(r *http.Request, use *usage) (any, error) {
		return b.roomTickets(r, use, request)
	})
}

func (b *Broker) roomTickets(r *http.Request, use *usage, request heartbeat.TicketRequest) (any, error) {
	if err := use.addRequests(len(request.Members) - 1); err != nil {
		return nil, err
	}
	match, relay, err := b.fleet.adoptRoom(r.Context(), use, request)
	if err != nil {
		return nil, err
	}
	grants := make([]grant.Grant, len(request.Members))
	for i, m := range request.Members {
		grants[i] = grant.Grant{
			Player: m.Player, Pipe: m.Pipe, Permissions: m.Permissions, BytesPerSecond: m.BytesPerSecond, Participant: m.Participant,
		}
	}
	return b.tickets(r, match, relay, grants, request.TTL)
}

// adoptRoom records a room's match on the relay that holds the room, and starts a grant.
func (f *fleet) adoptRoom(ctx context.Context, use *usage, request heartbeat.TicketRequest) (store.Match, api.Relay, error) {
	now := time.Now()
	relay, err := f.store.Relay(ctx, request.RelayID)
	if err != nil {
		return store.Match{}, api.Relay{}, err
	}
	if relay.Run != request.Run || !alive(now, relay) {
		return store.Match{}, api.Relay{}, reply.TryAgain(api.ErrNoRelay,
			"the broker has not heard from the room's relay lately: try again shortly")
	}
	seen, err := f.store.Match(ctx, grant.RoomApp, request.Match.Name)
	if err != nil {
		return store.Match{}, api.Relay{}, err
	}
	if err := use.addTicket(seen, request.TTL); err != nil {
		return store.Match{}, api.Relay{}, err
	}
	match, err := f.store.UpdateMatch(ctx, grant.RoomApp, request.Match.Name, func(current store.Match) store.Match {
		if current = claimed(now, current, relay, request.Match); current.Exists() {
			current.LastGrant = grant.Rise(now, current.LastGrant)
			current = keepUntil(current, now.Add(request.TTL+forgetAfter))
		}
		return current
	})
	if err == nil && !match.Exists() {
		err = reply.Refuse(http.StatusConflict, api.ErrUnavailable,
			"a newer room on another relay has the same code: make a new room")
	}
	return match, relay.Relay, err
}

// roomRelay returns the relay of a room's match, which never moves, if the participant's grants still stand.
func (f *fleet) roomRelay(ctx context.Context, now time.Time, match store.Match, participant uint64) (store.Relay, error) {
	relay, err := f.store.Relay(ctx, match.RelayID)
	if err != nil {
		return store.Relay{}, err
	}
	room := match.Room
	room.Ended = room.Ended || relay.Exists() && (relay.Run != match.Run || relay.State == heartbeat.Stopping)
	if err := gone(room.Refusal(participant)); err != nil {
		return store.Relay{}, err
	}
	if !alive(now, relay) {
		return store.Relay{}, reply.TryAgain(api.ErrNoRelay, "the room's relay is silent, and a room cannot move: wait for it")
	}
	return relay, nil
}
