package broker

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/control/tokenrequest"
	"github.com/culvert/culvert/internal/web/reply"
)

func (b *Broker) issue(r *http.Request, use *usage) (any, error) {
	body, err := reply.ReadBody(r, 0)
	if err != nil {
		return nil, err
	}
	request, err := tokenrequest.Parse(body)
	if err != nil {
		return nil, err
	}
	if err := use.addRequests(len(request.Members) - 1); err != nil {
		return nil, err
	}
	match, relay, err := b.fleet.locate(r.Context(), use, matchRequest{
		app: use.account.app, name: request.Match, ttl: request.TTL, region: request.Region, stayInRegion: request.StayInRegion,
		roles:   slices.ContainsFunc(request.Members, tokenrequest.Member.HasRole),
		regions: func() ([]string, error) { return b.preferredRegions(r.Context(), request) },
	})
	if err != nil {
		return nil, err
	}
	grants := make([]grant.Grant, len(request.Members))
	for i, member := range request.Members {
		grants[i] = member.Grant
	}
	return b.tickets(r, match, relay, grants, request.TTL)
}

// tickets starts the grants, under the match's newest grant id.
func (b *Broker) tickets(
	r *http.Request, match store.Match, relay api.Relay, grants []grant.Grant, ttl time.Duration,
) (_ api.TokenReply, err error) {
	now := time.Now()
	brokerURL, err := b.urlForPlayers(r, relay)
	if err != nil {
		return api.TokenReply{}, err
	}
	tickets := make([]api.Ticket, len(grants))
	for i, g := range grants {
		g.ID, g.Match = match.LastGrant, match.Match
		if tickets[i], err = b.ticket(brokerURL, token.Lease{Grant: g, Since: now, Rules: match.Rules.On(g)}, relay, ttl); err != nil {
			return api.TokenReply{}, err
		}
	}
	return api.TokenReply{Tickets: tickets}, nil
}

func (b *Broker) renew(r *http.Request) (any, error) {
	lease, err := b.keys.Load().renewals.Open(time.Now(), bearer(r))
	if err != nil {
		return nil, reply.Unauthorized(err.Error())
	}
	return b.quotas.serveRenewal(r, lease.Grant, func(r *http.Request, use *usage) (any, error) { return b.renewLease(r, use, lease) })
}

func (b *Broker) renewLease(r *http.Request, use *usage, lease token.Lease) (any, error) {
	match, relay, err := b.fleet.locate(r.Context(), use, matchRequest{
		app: lease.Match.App, name: lease.Match.Name, renewing: &lease.Grant, ttl: api.DefaultTTL,
		lostRun: r.URL.Query().Get("lost"), roles: lease.HasRole(),
	})
	if err != nil {
		return nil, err
	}
	lease.Match, lease.Rules, lease.Renewed = match.Match, match.Rules.On(lease.Grant), true
	return b.ticket(b.urlAsCalled(r), lease, relay, api.DefaultTTL)
}

func (b *Broker) ticket(brokerURL string, lease token.Lease, relay api.Relay, ttl time.Duration) (api.Ticket, error) {
	now := time.Now()
	expires := now.Add(ttl).UTC().Truncate(time.Second) // as precise as a JWT is
	signed, err := b.keys.Load().signer.Sign(now, lease, relay.Run, expires)
	return api.Ticket{
		App:       lease.Match.App,
		Match:     lease.Match.Name,
		Pipe:      lease.Pipe,
		Player:    lease.Player,
		Token:     signed,
		ExpiresAt: expires,
		Broker:    brokerURL,
		BrokerPin: b.pinForPlayers(),
		Relay:     relay,
	}, err
}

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
