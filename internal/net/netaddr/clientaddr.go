package netaddr

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// ParseProxies reads a comma-separated list of addresses and CIDR ranges.
func ParseProxies(list string) ([]netip.Prefix, error) {
	var proxies []netip.Prefix
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		proxy, err := netip.ParsePrefix(entry)
		if addr, addrErr := netip.ParseAddr(entry); addrErr == nil {
			proxy = netip.PrefixFrom(addr, addr.BitLen())
		} else if err != nil {
			return nil, fmt.Errorf("the proxy %q is not an address or a range: write it as 10.0.0.7 or 10.0.0.0/8", entry)
		}
		if proxy = proxy.Masked(); proxy.Addr().Is4In6() {
			proxy = netip.PrefixFrom(proxy.Addr().Unmap(), proxy.Bits()-96)
		}
		proxies = append(proxies, proxy)
	}
	return proxies, nil
}

// Of is the IP address in a peer's address. It is not valid if there is none.
func Of(remote net.Addr) netip.Addr { return parseHop(fmt.Sprint(remote)) }

// Origin reads X-Forwarded-For from the right. Each proxy appends its own peer, so all that is left of the first
// untrusted address is that peer's invention.
func Origin(r *http.Request, proxies []netip.Prefix) netip.Addr {
	addr := parseHop(r.RemoteAddr)
	for _, hops := range slices.Backward(r.Header.Values("X-Forwarded-For")) {
		for hops != "" {
			comma := strings.LastIndexByte(hops, ',')
			hop := parseHop(hops[comma+1:])
			trusted := slices.ContainsFunc(proxies, func(proxy netip.Prefix) bool { return proxy.Contains(addr) })
			if !hop.IsValid() || !trusted {
				return addr
			}
			addr, hops = hop, hops[:max(comma, 0)]
		}
	}
	return addr
}

// Remote is the peer's own address, unless it is a trusted proxy that names another. That one has no port.
func Remote(r *http.Request, peer net.Addr, proxies []netip.Prefix) net.Addr {
	if origin := Origin(r, proxies); origin != Of(peer) {
		return net.TCPAddrFromAddrPort(netip.AddrPortFrom(origin, 0))
	}
	return peer
}

// parseHop takes an address with or without a port, as proxies differ.
func parseHop(text string) netip.Addr {
	text = strings.TrimSpace(text)
	withPort, err := netip.ParseAddrPort(text)
	addr := withPort.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(strings.Trim(text, "[]"))
	}
	return addr.Unmap().WithZone("")
}
