package simnet

import (
	"net/netip"
	"time"
)

// NATKind says how a NAT maps ports, and whom it lets in.
type NATKind int

const (
	// FullCone keeps one outside port for each socket, and lets anyone in through it.
	FullCone NATKind = iota + 1
	// Restricted lets in only the addresses that the socket has sent to.
	Restricted
	// PortRestricted lets in only the addresses and ports that the socket has sent to.
	PortRestricted
	// Symmetric is PortRestricted with a new outside port for each destination.
	Symmetric
)

func (k NATKind) String() string {
	return [...]string{"no NAT", "full cone", "restricted", "port-restricted", "symmetric"}[k]
}

// NAT translates the UDP of the hosts behind it, which only each other can reach unasked. It does not loop packets
// back to its own address, and passes TCP as it is.
type NAT struct {
	network  *Network
	kind     NATKind
	addr     netip.Addr
	bySource map[source]*mapping
	byPort   map[uint16]*mapping
}

type source struct {
	socket *udpSocket
	to     netip.AddrPort // zero unless the NAT is symmetric
}

type mapping struct {
	socket *udpSocket
	port   uint16
	sentTo map[netip.AddrPort]bool
}

// NAT adds a NAT with this public address.
func (n *Network) NAT(ip string, kind NATKind) *NAT {
	nat := &NAT{
		network: n, kind: kind, addr: netip.MustParseAddr(ip), bySource: map[source]*mapping{}, byPort: map[uint16]*mapping{},
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.nats[nat.addr] = nat
	return nat
}

// Hide puts a host behind the NAT.
func (nat *NAT) Hide(h *Host) {
	nat.network.mu.Lock()
	defer nat.network.mu.Unlock()
	h.nat = nat
}

// translate returns the source address of a packet that leaves.
func (nat *NAT) translate(s *udpSocket, to netip.AddrPort) netip.AddrPort {
	key := source{socket: s}
	if nat.kind == Symmetric {
		key.to = to
	}
	m := nat.bySource[key]
	if m == nil {
		const firstPort = 50000
		m = &mapping{socket: s, port: uint16(firstPort + len(nat.byPort)), sentTo: map[netip.AddrPort]bool{}}
		nat.bySource[key], nat.byPort[m.port] = m, m
	}
	m.sentTo[nat.filterKey(to)] = true
	return netip.AddrPortFrom(nat.addr, m.port)
}

func (nat *NAT) filterKey(remote netip.AddrPort) netip.AddrPort {
	switch nat.kind {
	case FullCone:
		return netip.AddrPort{}
	case Restricted:
		return netip.AddrPortFrom(remote.Addr(), 0)
	}
	return remote
}

// LocalAddresses stands in for the list of the machine's interfaces.
func (h *Host) LocalAddresses() []netip.Addr { return []netip.Addr{h.addr} }

// Detour adds a delay to each packet between two hosts, as a poor route does.
func (n *Network) Detour(a, b *Host, delay time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.detours[[2]*Host{a, b}], n.detours[[2]*Host{b, a}] = delay, delay
}
