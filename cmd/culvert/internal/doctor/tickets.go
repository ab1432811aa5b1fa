package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"

	"github.com/culvert/culvert/broker/api"
)

const (
	// blindPatience is how many tickets in a row may name known relays before a region is taken to have no more.
	// It misses the second of two relays once in 4,000 runs.
	blindPatience = 12
	// listedPatience applies while the operator's list shows that a relay is still to be found.
	listedPatience = 64
	maxDraws       = 256
)

// draw is the outcome of placing matches in one region.
type draw struct {
	// tickets has one for each relay.
	tickets []api.Ticket
	matches []string
	err     error
}

func newMatchName() string { return "doctor-" + rand.Text() }

// drawTickets places match after match, because a ticket cannot be asked for by relay and the broker picks by lot.
func (e *examination) drawTickets(ctx context.Context, region string, f *fleet) (d draw) {
	patience, unseen := blindPatience, f.openRelays(region)
	if f.listed {
		patience = listedPatience
	}
	for repeats := 0; repeats < patience && len(d.matches) < maxDraws; {
		match := newMatchName()
		d.matches = append(d.matches, match)
		tickets, err := e.requestTickets(ctx, region, match, api.Member{Player: "doctor", Pipe: "doctor"})
		if err != nil {
			d.err = err
			break
		}
		id := tickets[0].Relay.ID
		if slices.ContainsFunc(d.tickets, func(t api.Ticket) bool { return t.Relay.ID == id }) {
			repeats++
			continue
		}
		d.tickets, repeats = append(d.tickets, tickets[0]), 0
		if unseen = slices.DeleteFunc(unseen, func(other string) bool { return other == id }); f.listed && len(unseen) == 0 {
			break
		}
	}
	return d
}

func (e *examination) requestTickets(ctx context.Context, region, match string, members ...api.Member) ([]api.Ticket, error) {
	var reply api.TokenReply
	request := api.TokenRequest{Match: match, Region: region, StayInRegion: true, Members: members}
	if err := e.call(ctx, http.MethodPost, "/v1/tokens", e.APIKey, request, &reply); err != nil {
		return nil, err
	}
	if len(reply.Tickets) != len(members) {
		return nil, fmt.Errorf("the broker sent %d tickets for %d members", len(reply.Tickets), len(members))
	}
	return reply.Tickets, nil
}

// endMatches runs after an interrupt too. It ignores failures, as the broker forgets an empty match by itself.
func (e *examination) endMatches(ctx context.Context, matches []string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), e.Timeout)
	defer cancel()
	mapBounded(matches, func(match string) error {
		return e.call(ctx, http.MethodDelete, "/v1/matches/"+match, e.APIKey, nil, nil)
	})
}
