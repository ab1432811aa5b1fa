package litenet

import (
	"net/netip"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
	"github.com/culvert/culvert/internal/net/shard"
)

// Peer is the other end of a connection. Its methods are safe from any goroutine, with the caller's own locks held:
// they never block, and never call a Session.
type Peer struct {
	mu          sync.Mutex
	conn        conn
	remote      netip.AddrPort // written only by the home shard, which may therefore read it unlocked
	home        *driver        // nil between two shards, and after the end
	dirty       bool           // the home shard has been told that there is work
	moving      bool           // a change of address is under way
	notifyBelow int
	notifyAcked bool
	origin      netip.Addr // what its place is charged to, even after a move; the directory's lock guards it

	// Only the home shard uses these.
	session Session
	local   netip.Addr // the address that the peer dialled
	entry   shard.Entry[*Peer]
}

func newPeer(now time.Time, env *environment, identity wire.Identity, remote netip.AddrPort) *Peer {
	p := &Peer{conn: newConn(now, env, identity), remote: remote}
	p.entry.Value, p.conn.memory.Evict = p, p.overload
	return p
}

// Send queues a copy of the message head+body. It fails with ErrTooLarge or ErrClosed. A reliable message is never
// refused for want of room, so the caller must watch Backlog. If it takes a server past its budget for queues, the
// peers that are furthest behind end with ReasonOverloaded, and this may be one of them.
func (p *Peer) Send(mode Mode, head, body []byte) error {
	p.mu.Lock()
	err := p.conn.send(mode, head, body)
	if err == nil {
		p.markDirty()
	}
	grew := p.reportQueue()
	p.mu.Unlock()
	if grew {
		p.conn.env.budget.Shed()
	}
	return err
}

// Admit lifts ServerConfig.MaxUnadmittedSize. Protect is as in [memory.Share.Protect].
func (p *Peer) Admit(protect bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn.maxMessageSize = p.conn.env.maxMessageSize
	if protect {
		p.conn.memory.Protect()
	}
}

// Backlog counts the reliable messages and fragments that wait for a place in the window of 64 packets.
func (p *Peer) Backlog() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.conn.sender.backlog
}

// NotifyBelow asks for one call of Drained as soon as Backlog is under n. It replaces an earlier request.
func (p *Peer) NotifyBelow(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notifyBelow = n
	p.markDirty()
}

// Acknowledged reports whether the peer has confirmed every reliable message.
func (p *Peer) Acknowledged() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.conn.sender.idle()
}

// NotifyAcknowledged asks for one call of Drained as soon as Acknowledged is true.
func (p *Peer) NotifyAcknowledged() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notifyAcked = true
	p.markDirty()
}

// Pause stops the delivery of reliable messages after the current one. At most a window of packets is then held and
// acknowledged, so the sender has to wait and nothing is lost. If the peer disconnects or times out, the messages
// held in order are delivered before Closed.
func (p *Peer) Pause() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn.paused = true
	p.markDirty()
}

// Resume undoes Pause.
func (p *Peer) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn.paused {
		p.conn.paused = false
		p.conn.receiver.resume()
		p.markDirty()
	}
}

// Close delivers nothing more, and queues final reliably unless it is empty. Once all reliable data is acknowledged,
// or after 500 ms, it sends Disconnect with final as its data if that fits. Closed follows within another second.
func (p *Peer) Close(final []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn.close(final)
	p.markDirty()
}

// Addr is the peer's current address, never IPv4-mapped.
func (p *Peer) Addr() netip.AddrPort {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.remote
}

// reportQueue needs p.mu.
func (p *Peer) reportQueue() (grew bool) {
	return p.conn.memory.SetQueued(QueueCost(p.conn.sender.queue.Len()))
}

func (p *Peer) overload() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.conn.memory.Protected() {
		p.conn.closure.discarding = true
		p.conn.hangUp(ReasonOverloaded)
		p.conn.sender.discard()
		p.reportQueue()
		p.markDirty()
	}
}

// markDirty needs p.mu, which is always taken before a shard's.
func (p *Peer) markDirty() {
	if !p.dirty && p.home != nil {
		p.dirty = true
		p.home.MarkDirty(p)
	}
}
