package broker

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/web/reply"
)

// urlAsCalled is the broker's public URL or, if it has none, the URL that the caller used.
func (b *Broker) urlAsCalled(r *http.Request) string {
	switch {
	case b.publicURL != "" || r.Host == "":
		return b.URL()
	// Anyone may claim this, like the host: it changes only the asker's own tickets.
	case r.TLS != nil, strings.HasPrefix(strings.ToLower(r.Header.Get("X-Forwarded-Proto")), "https"):
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// urlForPlayers is where a relay's players renew. The caller's own way to the broker does not do if it is more
// private than the relay's address: joins would work, and every later reconnection fail.
func (b *Broker) urlForPlayers(r *http.Request, relay api.Relay) (string, error) {
	called, own := b.urlAsCalled(r), hostOf(b.interfaceURL)
	if b.publicURL != "" {
		return called, nil
	}
	needed, besideRelay := netaddr.Loopback, false
	for _, endpoint := range relay.Endpoints {
		host := hostOf(endpoint.URL)
		needed, besideRelay = max(needed, netaddr.ScopeOf(host)), besideRelay || host == own
	}
	switch {
	case netaddr.ScopeOf(hostOf(called)) >= needed:
		return called, nil
	// Two private addresses need not be on one network, as when the broker is in a container.
	case own != "" && (besideRelay || netaddr.ScopeOf(own) == netaddr.Global):
		return b.interfaceURL, nil
	}
	refusal := reply.Refuse(http.StatusConflict, api.ErrNoPublicURL,
		"players of relay %q could not renew their tickets at %.256s: start the broker with --public-url, "+
			"naming the URL at which players reach it", relay.ID, called)
	b.logFailure.Do(func() { b.log.Error("no tickets are issued", "error", refusal) })
	return "", refusal
}

func hostOf(text string) string {
	if u, err := url.Parse(text); err == nil {
		return u.Hostname()
	}
	return ""
}
