package broker

import (
	"net/http"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/grant"
	"github.com/culvert/culvert/internal/reply"
	"github.com/culvert/culvert/internal/token"
	"github.com/culvert/culvert/internal/tokenrequest"
)

func (b *Broker) issue(r *http.Request) (any, error) {
	app, ok := b.apps[digestOf(bearer(r))]
	if !ok {
		return nil, reply.Unauthorized("the API key is missing or wrong: send Authorization: Bearer <key>, " +
			"with a key from the broker's CULVERT_API_KEYS and without its app: prefix")
	}
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	request, err := tokenrequest.Parse(body)
	if err != nil {
		return nil, err
	}
	match, relay, err := b.fleet.locate(r.Context(), wish{
		app: app, name: request.Match, region: request.Region, ttl: request.TTL,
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
	tickets := make([]api.Ticket, len(grants))
	for i, g := range grants {
		g.ID, g.Match = match.LastGrant, match.Match
		if tickets[i], err = b.ticket(r, token.Lease{Grant: g, Since: now}, relay, ttl); err != nil {
			return api.TokenReply{}, err
		}
	}
	return api.TokenReply{Tickets: tickets}, nil
}

func (b *Broker) renew(r *http.Request) (any, error) {
	lease, err := b.renewals.Open(time.Now(), bearer(r))
	if err != nil {
		return nil, reply.Unauthorized(err.Error())
	}
	match, relay, err := b.fleet.locate(r.Context(), wish{
		app: lease.Match.App, name: lease.Match.Name, instance: lease.Match.Instance, seat: lease.Seat,
		ttl: api.DefaultTTL,
	})
	if err != nil {
		return nil, err
	}
	lease.Match = match.Match
	return b.ticket(r, lease, relay, api.DefaultTTL)
}

func (b *Broker) ticket(r *http.Request, lease token.Lease, relay api.Relay, ttl time.Duration) (api.Ticket, error) {
	now := time.Now()
	expires := now.Add(ttl).UTC().Truncate(time.Second) // as precise as a JWT is
	signed, err := b.signer.Sign(now, lease, relay.Run, expires)
	return api.Ticket{
		App:       lease.Match.App,
		Match:     lease.Match.Name,
		Pipe:      lease.Pipe,
		Player:    lease.Player,
		Token:     signed,
		ExpiresAt: expires,
		Broker:    b.urlFor(r),
		BrokerPin: b.pin,
		Relay:     relay,
	}, err
}

func (b *Broker) urlFor(r *http.Request) string {
	switch {
	case b.publicURL != "" || r.Host == "":
		return b.URL()
	case r.TLS != nil:
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
