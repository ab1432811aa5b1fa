package simnet

import (
	"bytes"
	"net"
	"net/netip"
	"syscall"
)

const (
	maxUDPPayload = 65507
	udpQueueLimit = 8192 // datagrams waiting to be read
)

type udpSocket struct {
	socket
	local       netip.AddrPort
	outsidePort uint16
	queue       []datagram
}

type datagram struct {
	from    netip.AddrPort
	payload []byte
}

// ListenPacket binds a UDP address.
func (h *Host) ListenPacket(address string) (net.PacketConn, error) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	local, err := h.bindAddress(address)
	if err != nil {
		return nil, opError("listen", "udp", err)
	}
	port := local.Port()
	if h.udp[port] != nil || h.natted[port] != nil {
		return nil, opError("listen", "udp", syscall.EADDRINUSE)
	}
	s := &udpSocket{socket: newSocket(h), local: local, outsidePort: port}
	h.udp[port], h.natted[port] = s, s
	return s, nil
}

func (s *udpSocket) LocalAddr() net.Addr { return net.UDPAddrFromAddrPort(s.local) }

func (s *udpSocket) WriteTo(p []byte, addr net.Addr) (int, error) {
	udpAddr, ok := addr.(*net.UDPAddr)
	if !ok {
		return 0, opError("write", "udp", syscall.EINVAL)
	}
	to := netip.AddrPortFrom(udpAddr.AddrPort().Addr().Unmap(), uint16(udpAddr.Port))
	target, from, err := s.prepare(len(p), to)
	if err != nil {
		return 0, opError("write", "udp", err)
	}
	if !s.host.network.keeps(from, to, p) {
		return len(p), nil
	}
	d := datagram{from: from, payload: bytes.Clone(p)}
	s.lock()
	defer s.unlock()
	if s.closed { // while the filter ran
		return 0, opError("write", "udp", net.ErrClosed)
	}
	if nat := s.host.network.nats[to.Addr()]; nat != nil && nat != s.host.nat && nat.byPort[to.Port()] != nil {
		m := nat.byPort[to.Port()]
		s.host.network.send(&packet{kind: udpDatagram, size: len(p), from: s.host, to: m.socket.host, arrive: func() {
			if m.sentTo[nat.filterKey(from)] && !m.socket.closed {
				m.socket.receive(d)
			}
		}})
		return len(p), nil
	}
	s.host.network.send(&packet{kind: udpDatagram, size: len(p), from: s.host, to: target, arrive: func() {
		sockets := target.natted
		if target == s.host {
			sockets = target.udp
		}
		if receiver := sockets[to.Port()]; receiver != nil && covers(receiver.local, to.Addr()) {
			receiver.receive(d)
		}
	}})
	return len(p), nil
}

// prepare returns the host that a datagram goes to, and the source address that it will show there.
func (s *udpSocket) prepare(size int, to netip.AddrPort) (target *Host, from netip.AddrPort, err error) {
	s.lock()
	defer s.unlock()
	target, source := s.host.route(to.Addr())
	if target != nil && target.nat != nil && target.nat != s.host.nat {
		target = nil // its address is private
	}
	switch err := s.check(&s.writeBy); {
	case err != nil:
		return nil, from, err
	case size > maxUDPPayload:
		return nil, from, syscall.EMSGSIZE
	case target != s.host && s.local.Addr().IsLoopback():
		return nil, from, syscall.ENETUNREACH
	case s.host.nat != nil && (target == nil || target.nat == nil):
		return target, s.host.nat.translate(s, to), nil
	case target != s.host:
		return target, netip.AddrPortFrom(source, s.outsidePort), nil
	case s.local.Addr().IsUnspecified():
		return target, netip.AddrPortFrom(source, s.local.Port()), nil
	}
	return target, s.local, nil
}

func (s *udpSocket) receive(d datagram) {
	if len(s.queue) < udpQueueLimit {
		s.queue = append(s.queue, d)
		s.changed.Signal()
	}
}

func (s *udpSocket) ReadFrom(p []byte) (int, net.Addr, error) {
	s.lock()
	defer s.unlock()
	for {
		if err := s.check(&s.readBy); err != nil {
			return 0, nil, opError("read", "udp", err)
		}
		if len(s.queue) > 0 {
			d := s.queue[0]
			s.queue[0], s.queue = datagram{}, s.queue[1:]
			return copy(p, d.payload), net.UDPAddrFromAddrPort(d.from), nil
		}
		s.changed.Wait()
	}
}

func (s *udpSocket) Close() error {
	s.lock()
	defer s.unlock()
	if s.closed {
		return opError("close", "udp", net.ErrClosed)
	}
	s.close()
	return nil
}

func (s *udpSocket) close() {
	delete(s.host.udp, s.local.Port())
	delete(s.host.natted, s.outsidePort)
	s.queue = nil
	s.markClosed()
}
