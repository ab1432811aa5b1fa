package litenet

import (
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

// These are the home shard's ways into a Peer. They hold its lock except while the Session runs.

// receive takes a valid datagram and delivers its messages. It says whether the connection has ended.
func (p *Peer) receive(now time.Time, datagram wire.Packet, out *packer) (over bool) {
	p.mu.Lock()
	switch {
	case p.conn.receiveControl(now, datagram, out):
	case datagram.Kind() != wire.Merged:
		p.receivePacket(now, datagram)
		p.conn.earn(datagram)
	case p.conn.hear(now, datagram):
		p.receiveMerged(now, datagram.Body())
		p.conn.earn(datagram)
	}
	p.markDirty()
	over = p.conn.state == ended
	p.mu.Unlock()
	return over
}

func (p *Peer) receiveMerged(now time.Time, entries []byte) {
	for {
		entry, rest, ok := wire.NextEntry(entries)
		if !ok || !wire.Packet(entry).Valid() {
			p.conn.env.drops.Add(dropMalformed)
			return
		}
		p.receivePacket(now, entry)
		if entries = rest; len(entries) == 0 {
			return
		}
	}
}

func (p *Peer) receivePacket(now time.Time, packet wire.Packet) {
	if mode, message, ok := p.conn.receive(now, packet); ok {
		p.deliver(now, mode, message)
	}
	p.deliverReliable(now)
}

func (p *Peer) deliverReliable(now time.Time) {
	for message, ok := p.conn.nextMessage(now); ok; message, ok = p.conn.nextMessage(now) {
		p.deliver(now, Reliable, message)
	}
}

func (p *Peer) deliver(now time.Time, mode Mode, message []byte) {
	p.mu.Unlock()
	p.session.Message(now, mode, message[:len(message):len(message)])
	p.mu.Lock()
}

// service does all that is due, and returns when it is next needed. Once it says that the connection is over, the
// caller must call finish.
func (p *Peer) service(now time.Time, out *packer) (deadline time.Time, over bool) {
	p.mu.Lock()
	p.deliverReliable(now)
	p.dirty = false
	p.conn.transmit(now, out)
	p.reportQueue()
	deadline, over = p.conn.deadline(), p.conn.state == ended
	acked := p.notifyAcked && p.conn.sender.idle()
	drained := p.conn.state == open && (acked || p.conn.sender.backlog < p.notifyBelow)
	if drained {
		p.notifyBelow, p.notifyAcked = 0, p.notifyAcked && !acked
	}
	p.mu.Unlock()
	if drained {
		p.session.Drained(now)
	}
	return deadline, over
}

// finish makes the Session's last calls.
func (p *Peer) finish(now time.Time) {
	p.mu.Lock()
	p.deliverReliable(now)
	p.conn.discard()
	p.reportQueue()
	end := p.conn.closure
	p.mu.Unlock()
	p.session.Closed(now, end.reason, end.data)
}
