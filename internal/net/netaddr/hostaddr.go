package netaddr

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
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
	addr, ok := best(addresses)
	if !ok {
		return "", errors.New("this machine has only loopback addresses: set --public-host, or --bind 127.0.0.1")
	}
	if addr.IsPrivate() {
		log.Warn("tickets name a private address: set --public-host if players are outside this network", "host", addr)
	}
	return addr.String(), nil
}

// best prefers IPv4, which every player has, then a public address, then the first interface.
func best(addresses []net.Addr) (choice netip.Addr, ok bool) {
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
		prefix, err := netip.ParsePrefix(address.String())
		if addr := prefix.Addr(); err == nil && addr.IsGlobalUnicast() && (!ok || rank(addr) > rank(choice)) {
			choice, ok = addr, true
		}
	}
	return choice, ok
}

// LocalHost is the host and port at which a listener's own machine reaches it.
func LocalHost(bind string, bound net.Addr) string {
	if IsWildcard(bind) {
		bind = "127.0.0.1"
	}
	_, port, _ := net.SplitHostPort(bound.String())
	return net.JoinHostPort(bind, port)
}
