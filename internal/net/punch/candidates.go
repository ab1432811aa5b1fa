package punch

import (
	"net"
	"net/netip"
	"slices"

	"github.com/culvert/culvert/internal/net/network"
)

// firstUserPort keeps knocks away from the system's services. No player's socket or NAT picks a lower port.
const firstUserPort = 1024

// usable refuses an address that no player can be at. Loopback is for players on the relay's own machine.
func usable(address netip.AddrPort, onLoopback bool) bool {
	if address.Port() < firstUserPort {
		return false
	}
	if onLoopback {
		return address.Addr().IsLoopback()
	}
	return address.Addr().IsGlobalUnicast() // private ranges too, but not link-local, multicast or broadcast
}

// candidates lists where the socket may be reached: its public address, which may be zero, and its local ones.
func (s *Socket) candidates(public netip.AddrPort) []netip.AddrPort {
	bound := addrPort(s.packets.LocalAddr())
	all := []netip.AddrPort{public, bound}
	for _, addr := range localAddresses(s.network) {
		all = append(all, netip.AddrPortFrom(addr, bound.Port()))
	}
	var chosen []netip.AddrPort
	for _, address := range all {
		if usable(address, s.onLoopback) && !slices.Contains(chosen, address) && len(chosen) < MaxCandidates {
			chosen = append(chosen, address)
		}
	}
	return chosen
}

func localAddresses(network network.Network) (addrs []netip.Addr) {
	if own, ok := network.(interface{ LocalAddresses() []netip.Addr }); ok {
		return own.LocalAddresses()
	}
	found, _ := net.InterfaceAddrs() // some systems forbid it, and the public address may do
	for _, address := range found {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			addrs = append(addrs, prefix.Addr().Unmap())
		}
	}
	// A machine can have many IPv6 addresses, which must not crowd out its IPv4 one.
	slices.SortStableFunc(addrs, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return addrs
}

func addrPort(address net.Addr) netip.AddrPort {
	udp, _ := address.(*net.UDPAddr)
	both := udp.AddrPort()
	return netip.AddrPortFrom(both.Addr().Unmap(), both.Port())
}
