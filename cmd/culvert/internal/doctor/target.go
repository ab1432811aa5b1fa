package doctor

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strconv"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/pipe/transport"
)

// target is one relay, pieced together from tickets, the public list of regions and the operator's list of relays.
type target struct {
	id, region string
	// udp is its QUIC endpoint and http its probe URL. Each is nil where the relay has none, or it is unknown.
	udp, http *url.URL
	// guessed says that both were read from the id.
	guessed   bool
	pins      []string
	pinsKnown bool
	// byAuthority says that http has an authority's certificate whatever the pins are, as behind a TLS proxy.
	byAuthority bool

	// match is on this relay, whose tickets list the endpoints. Both are empty if no ticket named it.
	match     string
	endpoints []transport.Endpoint
	// status is nil without the admin token.
	status *api.RelayStatus
}

func targetOfTicket(ticket api.Ticket) *target {
	r := &target{
		id: ticket.Relay.ID, region: ticket.Relay.Region, pins: ticket.Relay.CertificateHashes, pinsKnown: true,
		match: ticket.Match,
	}
	for _, endpoint := range ticket.Relay.Endpoints {
		if slices.ContainsFunc(r.endpoints, func(e transport.Endpoint) bool { return e.URL == endpoint.URL }) {
			continue // it is listed again for when its domain has a certificate
		}
		r.endpoints = append(r.endpoints, endpoint)
		u := parseEndpoint(endpoint.URL)
		switch {
		case u == nil:
		case u.Scheme == "quic" && r.udp == nil:
			r.udp = u
		case (u.Scheme == "ws" || u.Scheme == "wss") && r.http == nil:
			r.http, r.byAuthority = probe.Beside(u), endpoint.Proxied
		}
	}
	return r
}

// targetOfRegion names the relay by its address, as the public list has no ids.
func targetOfRegion(region api.Region) *target {
	r := &target{
		region: region.ID, udp: parseEndpoint("quic://" + region.Probe.UDP), http: parseEndpoint(region.Probe.HTTP),
		pins: region.Probe.CertificateHashes,
	}
	// A probe that is plain, or a proxy's, leaves out QUIC's pins.
	secure := r.http != nil && r.http.Scheme == "https"
	r.byAuthority = secure && len(r.pins) == 0 && r.udp != nil && r.udp.Host != r.http.Host
	r.pinsKnown = secure && !r.byAuthority
	r.id = r.address()
	return r
}

// targetOfStatus relies on the default id being the public host and port, as the operator's list has no addresses.
func targetOfStatus(status *api.RelayStatus) *target {
	r := &target{id: status.ID, region: status.Region, status: status}
	_, port, _ := net.SplitHostPort(status.ID)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return r
	}
	if r.udp = parseEndpoint("quic://" + status.ID); r.udp != nil {
		r.http, r.guessed = &url.URL{Scheme: "https", Host: r.udp.Host, Path: probe.Path}, true
	}
	return r
}

func parseEndpoint(text string) *url.URL {
	if u, err := url.Parse(text); err == nil && u.Hostname() != "" {
		return u
	}
	return nil
}

// overTCP is the relay as its TCP port shows it.
func (r *target) overTCP() *target {
	if !r.byAuthority {
		return r
	}
	unpinned := *r
	unpinned.pins, unpinned.pinsKnown = nil, true
	return &unpinned
}

// address is the host and port, or empty if they are unknown.
func (r *target) address() string {
	switch {
	case r.udp != nil:
		return addressOf(r.udp)
	case r.http != nil:
		return addressOf(r.http)
	default:
		return ""
	}
}

func (r *target) where() string { return cmp.Or(r.address(), "the relay") }

// pinsName reports whether the relay is pinned under a name, which an authority may certify at any moment.
func (r *target) pinsName() bool {
	host, _, _ := net.SplitHostPort(r.address())
	return len(r.pins) > 0 && net.ParseIP(host) == nil
}
