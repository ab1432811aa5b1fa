package litenet

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

// serverGate answers handshakes and strangers for one shard. No answer is longer than its question, and only the
// right key creates any state.
type serverGate struct {
	server     *Server
	shard      *driver
	departures departures
}

func (g *serverGate) intercept(now time.Time, datagram wire.Packet, p *Peer) bool {
	switch {
	case datagram.Kind() == wire.ConnectRequest:
		g.request(now, datagram, p)
	case p != nil:
		return false
	case datagram.IsResume():
		g.resume(datagram.Identity())
	default:
		g.stranger(datagram)
	}
	return true
}

func (g *serverGate) forget(now time.Time, p *Peer) {
	g.server.directory.remove(p)
	g.departures.add(now, p.remote, p.conn.identity)
}

func (g *serverGate) request(now time.Time, request wire.Packet, current *Peer) {
	out, drops := &g.shard.packer, &g.server.env.drops
	if request.ProtocolID() != wire.ProtocolID {
		drops.Add(dropWrongProtocol)
		g.answer(wire.InvalidProtocol)
		return
	}
	if !g.hasKey(request) { // first, so that nobody without the key can end a connection
		g.refuse(request, dropWrongKey)
		return
	}
	remote, local := g.shard.remote, g.shard.local
	identity := wire.Identity{ConnectTime: request.ConnectTime(), Number: request.Number()}
	previous, known := g.departures.find(now, remote)
	if current != nil {
		previous, known = current.conn.identity, true
	}
	if known {
		if identity.ConnectTime <= previous.ConnectTime {
			if current == nil || identity.ConnectTime < previous.ConnectTime || !current.grant(now, request, out) {
				drops.Add(dropOldConnection)
			}
			return
		}
		identity.Number = (previous.Number + 1) % wire.Numbers
	}
	if current != nil {
		g.shard.evict(now, current, (*conn).end, ReasonReconnected)
		g.shard.local = local
	}
	p := newPeer(now, g.server.env, identity, remote)
	if !g.server.directory.add(p) {
		g.refuse(request, dropServerFull)
		return
	}
	g.shard.attach(p, remote, local)
	p.grant(now, request, out)
	p.session = g.server.accept(now, p)
}

// grant answers a request for this very connection, unless it is closing.
func (p *Peer) grant(now time.Time, request wire.Packet, out *packer) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn.state != open {
		return false
	}
	p.conn.heardAt = now
	p.conn.proof.credit += len(request) - wire.AcceptSize
	out.alone(wire.AppendConnectAccept(out.blank(), p.conn.identity))
	return true
}

func (g *serverGate) hasKey(request wire.Packet) bool {
	key, ok := request.Key()
	hash := sha256.Sum256(key)
	return ok && subtle.ConstantTimeCompare(hash[:], g.server.keyHash[:]) == 1
}

func (g *serverGate) refuse(request wire.Packet, reason dropReason) {
	g.server.env.drops.Add(reason)
	out := &g.shard.packer
	out.alone(wire.AppendDisconnect(out.blank(), request.Number(), request.ConnectTime(), nil))
}

// resume moves a connection to the address that its client now has, and so to this shard. The old home lets go of
// the peer on its own goroutine, which is what keeps the Session's calls from overlapping.
func (g *serverGate) resume(identity wire.Identity) {
	p := g.server.directory.find(identity)
	if p == nil {
		g.server.env.drops.Add(dropUnknownPeer)
		out := &g.shard.packer
		out.alone(wire.AppendResumeRefusal(out.blank()))
		return
	}
	from, to := p.beginMove(), g.shard
	if from == nil {
		return
	}
	remote, local := to.remote, to.local
	from.Post(func(time.Time) {
		if !from.aimAt(p) {
			return // it ended meanwhile
		}
		from.detach(p)
		to.Post(func(now time.Time) {
			if occupant := to.peers[remote]; occupant != nil {
				to.evict(now, occupant, (*conn).end, ReasonReconnected)
			}
			p.doubt(remote.Addr())
			to.attach(p, remote, local)
		})
	})
}

// doubt has a peer prove a new address as it did its first, since that too can be forged.
func (p *Peer) doubt(addr netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if addr != p.remote.Addr() {
		p.conn.answered = true // a resume holds the id from our accept
		p.conn.challenge()
		p.conn.proof.earn(len(wire.AppendResume(nil, p.conn.identity)))
	}
}

// beginMove returns the peer's home, or nil if it has ended or is moving already.
func (p *Peer) beginMove() *driver {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.moving {
		return nil
	}
	p.moving = true
	return p.home
}

// stranger never answers an answer, which could loop between two servers.
func (g *serverGate) stranger(datagram wire.Packet) {
	reason := dropUnknownPeer
	if datagram.IsVersion1Request() {
		reason = dropVersion1 // and it reads PeerNotFound as InvalidProtocol, so it fails at once
		g.server.version1Log.Do(func() {
			g.server.logger.Warn("refused a LiteNetLib 1.x client; rooms need 2.x", "addr", g.shard.remote)
		})
	}
	g.server.env.drops.Add(reason)
	switch kind := datagram.Kind(); {
	case kind == wire.Disconnect:
		g.answer(wire.ShutdownOk)
	case kind <= wire.Pong || kind == wire.Merged || kind == wire.MtuCheck || kind == wire.MtuOk:
		g.answer(wire.PeerNotFound)
	}
}

func (g *serverGate) answer(kind wire.Kind) {
	out := &g.shard.packer
	out.alone(wire.AppendStart(out.blank(), kind, 0))
}
