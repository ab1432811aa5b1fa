package broker

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/web/reply"
)

// urlAsCalled is the broker's public URL or, if it has none, the URL that the caller used.
func (b *Broker) urlAsCalled(r *http.Request) string {
	switch {
	case b.certifiedURL() != "":
		return b.domainURL
	case b.publicURL != "" || r.Host == "":
		return cmp.Or(b.publicURL, b.localURL)
	// Anyone may claim this, like the host: it changes only the asker's own tickets.
	case r.TLS != nil, strings.HasPrefix(strings.ToLower(r.Header.Get("X-Forwarded-Proto")), "https"):
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// urlForPlayers is where a relay's players renew. The caller's own way to the broker does not do if it is more
// private than the relay's address: joins would work, and every later reconnection fail.
func (b *Broker) urlForPlayers(r *http.Request, relay api.Relay) (string, error) {
	called := b.urlAsCalled(r)
	if b.publicURL != "" || called == b.domainURL {
		return called, nil
	}
	needed := netaddr.Loopback
	var relayHosts []string
	for _, endpoint := range relay.Endpoints {
		host := hostOf(endpoint.URL)
		needed, relayHosts = max(needed, netaddr.ScopeOf(host)), append(relayHosts, host)
	}
	if netaddr.ScopeOf(hostOf(called)) >= needed {
		return called, nil
	}
	if host := hostForPlayers(b.ownHosts, relayHosts); host != "" {
		_, port, _ := net.SplitHostPort(b.listener.Addr().String())
		return "https://" + net.JoinHostPort(host, port), nil
	}
	refusal := reply.Refuse(http.StatusConflict, api.ErrNoPublicURL,
		"players of relay %q could not renew their tickets at %.256s: start the broker with --public-url, "+
			"naming the URL at which players reach it", relay.ID, called)
	b.logFailure.Do(func() { b.log.Error("no tickets are issued", "error", refusal) })
	return "", refusal
}

// hostForPlayers picks one of the broker's own hosts that a relay's players can reach, or returns "".
func hostForPlayers(own, relay []string) string {
	if i := slices.IndexFunc(own, func(host string) bool { return slices.Contains(relay, host) }); i >= 0 {
		return own[i]
	}
	isIPv6 := func(host string) bool { return strings.Contains(host, ":") }
	for _, host := range own {
		// Two private addresses need not be on one network, as when the broker is in a container. And players may
		// lack IPv6, so a broker that has IPv4 names IPv6 only beside a relay that does.
		if netaddr.ScopeOf(host) == netaddr.Global && (!isIPv6(host) || isIPv6(own[0]) || slices.ContainsFunc(relay, isIPv6)) {
			return host
		}
	}
	return ""
}

func hostOf(text string) string {
	if u, err := url.Parse(text); err == nil {
		return u.Hostname()
	}
	return ""
}
