package litenet

import (
	"sync"

	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/net/litenet/wire"
)

const (
	packetCost = 1536 // what the allocator gives a heldPacket
	// queueStep is the unit in which queues are counted. One that is shorter is free, and takes no shared lock.
	queueStep = 2 * wire.Window
)

// queueOwner is a Peer or a Guest.
type queueOwner interface {
	// overload ends the connection and frees its queue, unless it has become vital meanwhile.
	overload()
}

// queueLedger counts the packets in a server's long queues. Its lock is taken after a Peer's.
type queueLedger struct {
	limit   int // once for vital peers, and once for the others
	refused limit.Refused

	mu           sync.Mutex
	others       map[queueOwner]int // those that are not vital
	total, vital int                // of the others, and of the vital
}

// reportQueue needs p.mu. It says whether the ledger changed.
func (p *Peer) reportQueue() bool {
	packets := p.conn.sender.queue.Len() / queueStep * queueStep
	if packets == p.reported || p.conn.env.isClient {
		return false
	}
	p.recordQueue(packets)
	return true
}

// recordQueue needs p.mu.
func (p *Peer) recordQueue(packets int) {
	p.conn.env.queues.record(p, p.conn.vital, p.reported, packets)
	p.reported = packets
}

func (p *Peer) overload() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.conn.vital {
		p.conn.closure.deaf = true
		p.conn.hangUp(ReasonOverloaded)
		p.conn.sender.discard()
		p.reportQueue()
		p.markDirty()
	}
}

func (l *queueLedger) record(owner queueOwner, vital bool, before, packets int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if vital {
		l.vital += packets - before
		return
	}
	l.total += packets - l.others[owner]
	if l.others == nil {
		l.others = map[queueOwner]int{}
	}
	if l.others[owner] = packets; packets == 0 {
		delete(l.others, owner)
	}
}

func (l *queueLedger) vitalFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.vital > l.limit
}

// shed ends peers until the rest fit. The caller holds no Peer's lock.
func (l *queueLedger) shed() {
	for owner := l.takeFurthestBehind(); owner != nil; owner = l.takeFurthestBehind() {
		l.refused.By(limit.QueuedBytes)
		owner.overload()
	}
}

// takeFurthestBehind returns nil while the queues are within the budget.
func (l *queueLedger) takeFurthestBehind() (furthest queueOwner) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.total <= l.limit {
		return nil
	}
	most := 0
	for p, packets := range l.others {
		if packets > most {
			furthest, most = p, packets
		}
	}
	l.total -= most
	delete(l.others, furthest)
	return furthest
}
