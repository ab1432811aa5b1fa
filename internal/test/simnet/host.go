package simnet

import (
	"hash/crc64"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"
)

// Host is one machine, with one address besides its loopback. It implements transport.Network.
// A port holds one UDP socket and one TCP listener, whatever address they are bound to.
type Host struct {
	network *Network
	addr    netip.Addr

	nat       *NAT // nil for a host with a public address
	up, down  wire
	stats     Stats
	lastPort  uint16
	udp       map[uint16]*udpSocket // by the port that was bound
	natted    map[uint16]*udpSocket // by the port that other hosts see
	listeners map[uint16]*tcpListener
	conns     []*tcpConn // includes closed ones that still have bytes to deliver
}

// Stats counts a host's UDP datagrams and TCP segments, and their payloads. Sent includes what was then lost.
type Stats struct {
	BytesSent, BytesReceived     int
	PacketsSent, PacketsReceived int
	// Sockets count until they are closed on this host, as file descriptors do, even after a reset.
	UDPSockets, TCPConnections int
}

const firstEphemeralPort = 32768

func newHost(n *Network, addr netip.Addr) *Host {
	// Each link has its own generator, so that traffic on one does not change the luck of another.
	id := crc64.Checksum(addr.AsSlice(), crc64.MakeTable(crc64.ECMA))
	return &Host{
		network:   n,
		addr:      addr,
		up:        wire{random: rand.New(rand.NewPCG(n.seed, id))},
		down:      wire{random: rand.New(rand.NewPCG(n.seed, ^id))},
		udp:       map[uint16]*udpSocket{},
		natted:    map[uint16]*udpSocket{},
		listeners: map[uint16]*tcpListener{},
	}
}

// SetLink changes the links from and to the host. Packets already on them are not affected.
func (h *Host) SetLink(up, down Link) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	h.up.Link, h.down.Link = up, down
	for _, resume := range n.stalled {
		n.after(0, resume)
	}
	n.stalled = nil
}

// Crash closes all of the host's sockets as the death of a process would: TCP peers see a reset, and UDP goes
// silent. New sockets can be bound afterwards.
func (h *Host) Crash() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.crash()
}

func (h *Host) crash() {
	for _, s := range h.udp {
		s.close()
	}
	for _, l := range h.listeners {
		l.close()
	}
	for _, c := range slices.Clone(h.conns) {
		c.abort()
		c.close()
	}
}

// CutTCP resets the host's TCP connections, at both ends.
func (h *Host) CutTCP() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	for _, c := range slices.Clone(h.conns) {
		c.abort()
	}
}

// StallTCP silences the host's TCP connections both ways, as a change of network does. New ones work.
func (h *Host) StallTCP() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	for _, c := range h.conns {
		if c.stalled = true; c.peer != nil {
			c.peer.stalled = true
		}
	}
}

// Rebind gives each UDP socket a new outside port, as a NAT may. The sockets cannot tell, and packets to their
// old ports are lost.
func (h *Host) Rebind() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	for _, port := range slices.Sorted(maps.Keys(h.udp)) {
		s, fresh := h.udp[port], h.freePort()
		delete(h.natted, s.outsidePort)
		s.outsidePort, h.natted[fresh] = fresh, s
	}
}

// Stats returns the host's counters.
func (h *Host) Stats() Stats {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	stats := h.stats
	stats.UDPSockets = len(h.udp)
	for _, c := range h.conns {
		if !c.closed {
			stats.TCPConnections++
		}
	}
	return stats
}

func (h *Host) freePort() uint16 {
	for range 1 << 16 {
		h.lastPort = max(h.lastPort+1, firstEphemeralPort)
		if port := h.lastPort; h.udp[port] == nil && h.natted[port] == nil && h.listeners[port] == nil {
			return port
		}
	}
	panic("simnet: " + h.addr.String() + " has run out of ports")
}

// bindAddress checks an address to listen on, and fills in its port if that is 0.
func (h *Host) bindAddress(address string) (netip.AddrPort, error) {
	local, err := parseAddress(address)
	switch addr := local.Addr(); {
	case err != nil:
		return local, err
	case h.network.closed:
		return local, net.ErrClosed
	case !addr.IsUnspecified() && !addr.IsLoopback() && addr != h.addr:
		return local, syscall.EADDRNOTAVAIL
	case local.Port() == 0:
		return netip.AddrPortFrom(addr, h.freePort()), nil
	}
	return local, nil
}

// route returns the host that has an address, if any, and the source address to use towards it.
func (h *Host) route(to netip.Addr) (*Host, netip.Addr) {
	if to.IsLoopback() {
		return h, to
	}
	return h.network.hosts[to], h.addr
}

func covers(bound netip.AddrPort, to netip.Addr) bool {
	return bound.Addr().IsUnspecified() || bound.Addr() == to
}

func parseAddress(address string) (netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return netip.AddrPort{}, err
	}
	switch host {
	case "":
		host = "::"
	case "localhost":
		host = "127.0.0.1"
	}
	addr, err := netip.ParseAddr(host)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port)), err
}
