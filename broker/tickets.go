package broker

import (
	"net/http"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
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
		BrokerPin: b.pin,
		Relay:     relay,
	}, err
}
