package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/culvert/culvert/broker/api"
)

// maxRelayPages stops a list that never ends.
const maxRelayPages = 20

// fleet is every relay that the broker would reveal.
type fleet struct {
	relays []*target
	// listed says that the operator's list was read, so no relay is missing.
	listed   bool
	statuses []api.RelayStatus
	// keyAccepted says that tickets were asked for. The matches are those it made, and sample is any one ticket.
	keyAccepted bool
	matches     []string
	sample      *api.Ticket
}

// discover uses three routes, since none gives the address of every relay.
func (e *examination) discover(ctx context.Context, c *chart) *fleet {
	f := &fleet{keyAccepted: e.checkKey(ctx, c)}
	f.statuses, f.listed = e.listRelays(ctx, c)
	regions := e.listRegions(ctx, c)
	if f.keyAccepted {
		draws := mapBounded(regions, func(region api.Region) draw { return e.drawTickets(ctx, region.ID, f) })
		for i, d := range draws {
			f.addDraw(d)
			if d.err != nil {
				c.fail("tickets", fmt.Sprintf("%s, region %s: %s", e.BrokerURL, regions[i].ID, e.explain(d.err)), seeBrokerLog)
			}
		}
	}
	for _, region := range regions {
		f.addRegion(region)
	}
	for i := range f.statuses {
		f.addStatus(&f.statuses[i])
	}
	slices.SortFunc(f.relays, func(a, b *target) int {
		return cmp.Or(strings.Compare(a.region, b.region), strings.Compare(a.id, b.id))
	})
	return f
}

func (e *examination) listRegions(ctx context.Context, c *chart) []api.Region {
	var list api.RegionList
	if err := e.call(ctx, http.MethodGet, "/v1/regions", "", nil, &list); err != nil {
		c.fail("regions", e.BrokerURL+": "+e.explain(err), seeBrokerLog)
		return nil
	}
	if len(list.Regions) == 0 {
		c.fail("regions", e.BrokerURL+" has no relay that can take a match",
			"start one with culvert relay; if one runs, check its --broker, --broker-pin and CULVERT_RELAY_SECRET, "+
				"and that it is not full or draining")
		return nil
	}
	var ids []string
	for _, region := range list.Regions {
		ids = append(ids, region.ID)
	}
	c.pass("regions", strings.Join(ids, ", "))
	return list.Regions
}

func (e *examination) listRelays(ctx context.Context, c *chart) (relays []api.RelayStatus, complete bool) {
	if e.AdminToken == "" {
		return nil, false
	}
	var after string
	for range maxRelayPages {
		var page api.RelayList
		switch err := e.call(ctx, http.MethodGet, "/v1/relays?after="+url.QueryEscape(after), e.AdminToken, nil, &page); {
		case errors.Is(err, api.ErrNotFound):
			c.warn("admin token", e.BrokerURL+" has its admin routes off", "set CULVERT_ADMIN_TOKEN on the broker too")
			return nil, false
		case errors.Is(err, api.ErrUnauthorized):
			c.fail("admin token", e.BrokerURL+" does not accept the token", "set CULVERT_ADMIN_TOKEN to the broker's")
			return nil, false
		case err != nil:
			c.fail("admin token", e.BrokerURL+": "+e.explain(err), seeBrokerLog)
			return nil, false
		}
		relays = append(relays, page.Relays...)
		if after = page.Next; after == "" {
			c.pass("admin token", fmt.Sprintf("accepted; relays listed: %d", len(relays)))
			return relays, true
		}
	}
	return relays, false
}

func (f *fleet) addDraw(d draw) {
	f.matches = append(f.matches, d.matches...)
	for _, ticket := range d.tickets {
		f.relays, f.sample = append(f.relays, targetOfTicket(ticket)), &ticket
	}
}

func (f *fleet) addRegion(region api.Region) {
	r := targetOfRegion(region)
	// Two regions may claim one address, which is a fault that only their own pins can show.
	if slices.ContainsFunc(f.relays, func(known *target) bool { return known.region == r.region && known.address() == r.id }) {
		return
	}
	if open := f.openRelays(region.ID); len(open) == 1 && f.find(open[0]) == nil {
		r.id = open[0] // no other could be the one that the region names
	}
	f.relays = append(f.relays, r)
}

func (f *fleet) addStatus(status *api.RelayStatus) {
	if known := f.find(status.ID); known != nil {
		known.status = status
	} else {
		f.relays = append(f.relays, targetOfStatus(status))
	}
}

func (f *fleet) find(id string) *target {
	if i := slices.IndexFunc(f.relays, func(r *target) bool { return r.id == id }); i >= 0 {
		return f.relays[i]
	}
	return nil
}

// openRelays returns the ids of a region's listed relays that can be given a match.
func (f *fleet) openRelays(region string) (ids []string) {
	for _, status := range f.statuses {
		if strings.EqualFold(status.Region, region) && status.State == "ready" && !isFull(&status) {
			ids = append(ids, status.ID)
		}
	}
	return ids
}

func isFull(status *api.RelayStatus) bool {
	return status.Capacity > 0 && status.Connections >= status.Capacity || status.Usage.Processor >= api.BusyProcessor
}

// gaps says what a clean report does not vouch for.
func (f *fleet) gaps() []Finding {
	c := chart{subject: "fleet"}
	switch {
	case f.listed:
	case f.keyAccepted:
		c.skip("other relays", "any that no ticket happened to name; the broker's CULVERT_ADMIN_TOKEN lists them all")
	default:
		c.skip("other relays", "the public list names one in each region; the broker's CULVERT_ADMIN_TOKEN lists them all")
	}
	if !f.keyAccepted {
		c.skip("messages", "sending one through each transport needs a valid CULVERT_API_KEY")
	}
	c.skip("rooms", "the broker does not list the ports of relays' rooms")
	return c.findings
}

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
