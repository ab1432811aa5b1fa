package litenet

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

// serverRole answers handshakes and unknown addresses for one shard. No answer is longer than its question, and only the
// right key creates any state.
type serverRole struct {
	server     *Server
	shard      *driver
	departures departures
}

func (r *serverRole) intercept(now time.Time, datagram wire.Packet, p *Peer) bool {
	switch {
	case datagram.Kind() == wire.ConnectRequest:
		r.request(now, datagram, p)
	case p != nil:
		return false
	case datagram.IsResume():
		r.resume(datagram.Identity())
	default:
		r.answerUnknown(datagram)
	}
	return true
}

func (r *serverRole) forget(now time.Time, p *Peer) {
	r.server.directory.remove(p)
	r.departures.add(now, p.remote, p.conn.identity)
}

func (r *serverRole) request(now time.Time, request wire.Packet, current *Peer) {
	out, drops := &r.shard.packer, &r.server.env.drops
	if request.ProtocolID() != wire.ProtocolID {
		drops.Add(dropWrongProtocol)
		r.answer(wire.InvalidProtocol)
		return
	}
	if !r.hasKey(request) { // first, so that nobody without the key can end a connection
		r.refuse(request, dropWrongKey)
		return
	}
	remote, local := r.shard.remote, r.shard.local
	identity := wire.Identity{ConnectTime: request.ConnectTime(), Number: request.Number()}
	previous, known := r.departures.find(now, remote)
	if current != nil {
		previous, known = current.conn.identity, true
	}
	if current != nil && identity.ConnectTime == previous.ConnectTime { // our accept was lost
		if accepted := current.sendAccept(now, request, out); accepted {
			return
		}
	}
	if known {
		if identity.ConnectTime <= previous.ConnectTime {
			drops.Add(dropOldConnection)
			return
		}
		identity.Number = (previous.Number + 1) % wire.Numbers
	}
	if current != nil {
		r.shard.evict(now, current, (*conn).end, ReasonReconnected)
		r.shard.local = local
	}
	p := newPeer(now, r.server.env, identity, remote)
	if !r.server.directory.add(p) {
		r.refuse(request, dropServerFull)
		return
	}
	r.shard.attach(p, remote, local)
	p.sendAccept(now, request, out)
	p.session = r.server.accept(now, p)
}

// sendAccept answers a request for this very connection, unless it is closing.
func (p *Peer) sendAccept(now time.Time, request wire.Packet, out *packer) bool {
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

func (r *serverRole) hasKey(request wire.Packet) bool {
	key, ok := request.Key()
	hash := sha256.Sum256(key)
	return ok && subtle.ConstantTimeCompare(hash[:], r.server.keyHash[:]) == 1
}

func (r *serverRole) refuse(request wire.Packet, reason dropReason) {
	r.server.env.drops.Add(reason)
	out := &r.shard.packer
	out.alone(wire.AppendDisconnect(out.blank(), request.Number(), request.ConnectTime(), nil))
}

// resume moves a connection to the address that its client now has, and so to this shard. The old home lets go of
// the peer on its own goroutine, which is what keeps the Session's calls from overlapping.
func (r *serverRole) resume(identity wire.Identity) {
	p := r.server.directory.find(identity)
	if p == nil {
		r.server.env.drops.Add(dropUnknownPeer)
		out := &r.shard.packer
		out.alone(wire.AppendResumeRefusal(out.blank()))
		return
	}
	from, to := p.beginMove(), r.shard
	if from == nil {
		return
	}
	remote, local := to.remote, to.local
	from.Post(func(time.Time) {
		if !from.addressTo(p) {
			return // it ended meanwhile
		}
		from.detach(p)
		to.Post(func(now time.Time) {
			if occupant := to.peers[remote]; occupant != nil {
				to.evict(now, occupant, (*conn).end, ReasonReconnected)
			}
			p.revalidate(remote.Addr())
			to.attach(p, remote, local)
		})
	})
}

// revalidate has a peer prove a new address as it did its first, since that too can be forged.
func (p *Peer) revalidate(addr netip.Addr) {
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

// answerUnknown never answers an answer, which could loop between two servers.
func (r *serverRole) answerUnknown(datagram wire.Packet) {
	reason := dropUnknownPeer
	if datagram.IsVersion1Request() {
		reason = dropVersion1 // and it reads PeerNotFound as InvalidProtocol, so it fails at once
		r.server.version1Log.Do(func() {
			r.server.logger.Warn("refused a LiteNetLib 1.x client; rooms need 2.x", "addr", r.shard.remote)
		})
	}
	r.server.env.drops.Add(reason)
	switch kind := datagram.Kind(); {
	case kind == wire.Disconnect:
		r.answer(wire.ShutdownOk)
	case kind <= wire.Pong || kind == wire.Merged || kind == wire.MtuCheck || kind == wire.MtuOk:
		r.answer(wire.PeerNotFound)
	}
}

func (r *serverRole) answer(kind wire.Kind) {
	out := &r.shard.packer
	out.alone(wire.AppendStart(out.blank(), kind, 0))
}
