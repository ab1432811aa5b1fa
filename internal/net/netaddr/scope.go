package netaddr

import (
	"net/netip"
	"slices"
	"strings"
)

// Scope is how far away a client can be and still reach a host.
type Scope int

// The scopes, from the narrowest.
const (
	Loopback Scope = iota
	Private
	Global
)

var (
	// sharedAddresses is RFC 6598's range, which overlay networks use too.
	sharedAddresses = netip.MustParsePrefix("100.64.0.0/10")
	// privateDomains are the last labels that no public resolver answers for.
	privateDomains = []string{"local", "localdomain", "internal", "lan", "home", "corp", "arpa", "svc", "consul"}
)

// ScopeOf judges a host by its spelling. It looks no name up, since what resolves here says little of
// what resolves for a player.
func ScopeOf(host string) Scope {
	labels := strings.Split(strings.ToLower(strings.TrimSuffix(host, ".")), ".")
	addr, notAddress := netip.ParseAddr(host)
	switch last, addr := labels[len(labels)-1], addr.Unmap(); {
	case last == "localhost", addr.IsLoopback(), addr.IsUnspecified():
		return Loopback
	case addr.IsPrivate(), addr.IsLinkLocalUnicast(), sharedAddresses.Contains(addr),
		notAddress != nil && (len(labels) == 1 || slices.Contains(privateDomains, last)):
		return Private
	}
	return Global
}
