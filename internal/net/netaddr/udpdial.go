package netaddr

import (
	"context"
	"net"
	"net/netip"
	"slices"
)

// Resolve prefers IPv4, as the standard library does for UDP: nothing says that an IPv6 route is dead.
func Resolve(ctx context.Context, host string) (netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap(), nil
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, err
	}
	firstIPv4 := slices.IndexFunc(addrs, func(addr netip.Addr) bool { return addr.Unmap().Is4() })
	return addrs[max(firstIPv4, 0)].Unmap(), nil
}

// LocalAddressFor keeps local traffic on loopback, where it draws no firewall prompt.
func LocalAddressFor(remote netip.Addr) string {
	switch {
	case !remote.IsLoopback():
		return ":0"
	case remote.Is4():
		return "127.0.0.1:0"
	default:
		return "[::1]:0"
	}
}
