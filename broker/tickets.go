package broker

import (
	"net/http"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/token"
)

func (b *Broker) issue(r *http.Request) (any, error) {
	app, ok := b.apps[digestOf(bearer(r))]
	if !ok {
		return nil, unauthorized("the API key is missing or wrong: send Authorization: Bearer <key>, " +
			"with a key from the broker's CULVERT_API_KEYS and without its app: prefix")
	}
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	request, err := parseTokenRequest(body)
	if err != nil {
		return nil, err
	}
	match, relay, err := b.fleet.locate(r.Context(), wish{
		app: app, name: request.match, region: request.region, ttl: request.ttl,
	})
	if err != nil {
		return nil, err
	}
	now := time.Now()
	tickets := make([]api.Ticket, len(request.members))
	for i, member := range request.members {
		member.ID, member.Match = match.LastGrant, match.Match
		if tickets[i], err = b.ticket(r, token.Lease{Grant: member, Since: now}, relay, request.ttl); err != nil {
			return nil, err
		}
	}
	return api.TokenReply{Tickets: tickets}, nil
}

func (b *Broker) renew(r *http.Request) (any, error) {
	lease, err := b.renewals.Open(time.Now(), bearer(r))
	if err != nil {
		return nil, unauthorized(err.Error())
	}
	match, relay, err := b.fleet.locate(r.Context(), wish{
		app: lease.Match.App, name: lease.Match.Name, instance: lease.Match.Instance, ttl: api.DefaultTTL,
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
