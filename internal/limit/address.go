package limit

import (
	"net/netip"
	"slices"
)

// Client names who holds an address. An IPv6 client is a /64, since one home can use any address in one.
// Peers with no IP address are all one client.
func Client(addr netip.Addr) netip.Prefix {
	addr = addr.Unmap()
	client, _ := addr.Prefix(min(addr.BitLen(), 64))
	return client
}

// PerAddress is how many of something one IPv4 address or IPv6 /64 may hold. The zero value is no limit.
type PerAddress struct {
	Most int
	// Exempt addresses speak for many players.
	Exempt []netip.Prefix
}

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}

// ForAddresses takes the operator's figure, if there is one. A default spares loopback, where a proxy or a benchmark
// may be. Neither binds a trusted proxy.
func ForAddresses(given, byDefault int, proxies []netip.Prefix) PerAddress {
	if given != 0 {
		return PerAddress{Most: given, Exempt: proxies}
	}
	return PerAddress{Most: byDefault, Exempt: append(loopback[:len(loopback):len(loopback)], proxies...)}
}

// binds is false for a peer with no IP address too.
func (p PerAddress) binds(addr netip.Addr) bool {
	holds := func(exempt netip.Prefix) bool { return exempt.Contains(addr.Unmap()) }
	return p.Most > 0 && addr.IsValid() && !slices.ContainsFunc(p.Exempt, holds)
}

// addressCounts counts what each address holds. Its user locks it.
type addressCounts struct {
	PerAddress
	held map[netip.Prefix]int
}

// Held is zero for an address that the limit does not bind.
func (c *addressCounts) Held(addr netip.Addr) int {
	if !c.binds(addr) {
		return 0
	}
	return c.held[Client(addr)]
}

// Full reports whether one more would be too many.
func (c *addressCounts) Full(addr netip.Addr) bool { return c.binds(addr) && c.Held(addr) >= c.Most }

// Add changes what the address holds.
func (c *addressCounts) Add(addr netip.Addr, change int) {
	if !c.binds(addr) {
		return
	}
	if c.held == nil {
		c.held = map[netip.Prefix]int{}
	}
	client := Client(addr)
	if c.held[client] += change; c.held[client] == 0 {
		delete(c.held, client)
	}
}
