package litenet

import (
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
	"github.com/culvert/culvert/internal/net/shard"
	"github.com/culvert/culvert/internal/net/udp"
)

// role is where a server's shard and a client's differ. Its methods run on the shard's goroutine.
type role interface {
	// intercept sees each valid datagram first, with its peer if it has one. It must take those that have none.
	intercept(now time.Time, datagram wire.Packet, p *Peer) (taken bool)
	// forget is told of a connection's end just before its Session is.
	forget(now time.Time, p *Peer)
}

// driver is the LiteNetLib side of one shard: the peers whose datagrams arrive at its socket. Only the shard's
// goroutine uses it, apart from what the loop allows.
type driver struct {
	*shard.Loop[*Peer]
	env    *environment
	socket udp.Socket
	role   role
	peers  map[netip.AddrPort]*Peer
	packer packer
	remote netip.AddrPort // whom the packer's datagrams are for
	local  netip.Addr     // and where from
}

func newDriver(env *environment, socket udp.Socket, batch int, coalesce bool) *driver {
	s := &driver{env: env, socket: socket, peers: map[netip.AddrPort]*Peer{}}
	s.Loop = shard.New(shard.Config[*Peer]{
		Socket: socket, Batch: batch, Coalesce: coalesce, Receive: s.receive, Serve: s.transmit,
		SendFailed: func(count int) { env.drops.AddMany(dropSendFailed, count) },
	})
	s.packer.emit = func(datagram []byte) { s.Send(datagram, s.remote, s.local) }
	return s
}

func (s *driver) receive(now time.Time, packet *udp.Packet) {
	datagram := wire.Packet(packet.Data)
	if len(datagram) > wire.MaxDatagram {
		s.env.drops.Add(dropOversized)
		return
	}
	if !datagram.Valid() {
		s.env.drops.Add(dropMalformed)
		return
	}
	s.remote, s.local = packet.Remote, packet.Local
	p := s.peers[packet.Remote]
	if s.role.intercept(now, datagram, p) {
		return
	}
	s.Heard(now, &p.entry)
	if over := p.receive(now, datagram, &s.packer); over {
		s.Serve(now, p) // at once, as the next datagram may want its place
	}
}

func (s *driver) transmit(now time.Time, p *Peer) {
	if !s.addressTo(p) {
		return
	}
	if deadline, over := p.service(now, &s.packer); over {
		s.detach(p)
		s.role.forget(now, p)
		p.finish(now)
	} else {
		s.Schedule(&p.entry, deadline)
	}
}

// addressTo directs the packer's datagrams to p. It returns false if p has ended or moved since it was listed.
func (s *driver) addressTo(p *Peer) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.home != s {
		return false
	}
	s.remote, s.local = p.remote, p.local
	return true
}

// attach makes this shard the home of a peer that has none.
func (s *driver) attach(p *Peer, remote netip.AddrPort, local netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.peers[remote] = p
	p.home, p.remote, p.local, p.dirty, p.moving = s, remote, local, false, false
	p.markDirty()
}

func (s *driver) detach(p *Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(s.peers, p.remote)
	s.Schedule(&p.entry, time.Time{})
	p.home = nil
}

// evict ends one of this shard's peers at once. How is (*conn).end or (*conn).hangUp.
func (s *driver) evict(now time.Time, p *Peer, how func(*conn, Reason), reason Reason) {
	p.mu.Lock()
	how(&p.conn, reason)
	p.mu.Unlock()
	s.Serve(now, p)
}
