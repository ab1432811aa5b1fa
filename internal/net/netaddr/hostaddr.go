// Package netaddr is about addresses: the one by which players know this machine, the one at the other end of a
// connection or request, and those at both ends of a client's UDP traffic.
package netaddr

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"unicode"
)

// BareHost strips the brackets from an IPv6 address.
func BareHost(host string) string {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		return host[1 : len(host)-1]
	}
	return host
}

// IsWildcard reports whether binding host binds every address.
func IsWildcard(host string) bool {
	addr, err := netip.ParseAddr(BareHost(host))
	return host == "" || err == nil && addr.Unmap().IsUnspecified()
}

// ParseHost checks a public host, which may be empty, and returns it bare.
func ParseHost(host string) (string, error) {
	host = BareHost(host)
	_, notAddress := netip.ParseAddr(host)
	foreign := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".-_", r)
	}
	if host != "" && IsWildcard(host) || notAddress != nil && strings.ContainsFunc(host, foreign) {
		return "", fmt.Errorf("public host %q cannot be dialled: give a name or address, with no scheme or port", host)
	}
	return host, nil
}

// PublicHost returns the host to put in tickets: the one given, else the one bound, else one of this machine's.
func PublicHost(given, bind string, log *slog.Logger) (string, error) {
	if given != "" {
		return ParseHost(given)
	}
	if !IsWildcard(bind) {
		return ParseHost(bind)
	}
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return "", fmt.Errorf("list this machine's addresses (or set --public-host): %w", err)
	}
	usable := bestFirst(addresses)
	if len(usable) == 0 {
		return "", errors.New("this machine has only loopback addresses: set --public-host, or --bind 127.0.0.1")
	}
	addr := usable[0]
	if addr.IsPrivate() {
		log.Warn("tickets name a private address: set --public-host if players are outside this network", "host", addr)
	}
	return addr.String(), nil
}

// Listening returns the hosts at which other machines may reach a listener, best first.
func Listening(bind string) (hosts []string) {
	if !IsWildcard(bind) {
		return []string{BareHost(bind)}
	}
	addresses, _ := net.InterfaceAddrs() // none is known then
	for _, addr := range bestFirst(addresses) {
		hosts = append(hosts, addr.String())
	}
	return hosts
}

// bestFirst prefers IPv4, which every player has, then a public address, then the first interface.
func bestFirst(addresses []net.Addr) (usable []netip.Addr) {
	rank := func(addr netip.Addr) (n int) {
		if addr.Is4() {
			n += 2
		}
		if !addr.IsPrivate() {
			n++
		}
		return n
	}
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			usable = append(usable, prefix.Addr())
		}
	}
	slices.SortStableFunc(usable, func(a, b netip.Addr) int { return rank(b) - rank(a) })
	return usable
}

// LocalHost is the host and port at which a listener's own machine reaches it.
func LocalHost(bind string, bound net.Addr) string {
	if IsWildcard(bind) {
		bind = "127.0.0.1"
	}
	_, port, _ := net.SplitHostPort(bound.String())
	return net.JoinHostPort(bind, port)
}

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
