package litenet

import (
	"sync"

	"github.com/culvert/culvert/internal/litenet/wire"
)

const (
	// queueBudget bounds a server's queued reliable data, once for its vital peers and once for the others.
	queueBudget = 256 << 20
	packetCost  = 1536 // what the allocator gives a heldPacket
	// queueStep is the unit in which queues are counted. One that is shorter is free, and takes no shared lock.
	queueStep = 2 * wire.Window
)

// queueLedger counts the packets in a server's long queues. Its lock is taken after a Peer's.
type queueLedger struct {
	limit int

	mu           sync.Mutex
	others       map[*Peer]int // those that are not vital
	total, vital int           // of the others, and of the vital
}

// reportQueue needs p.mu. It says whether the ledger changed.
func (p *Peer) reportQueue() bool {
	packets := p.conn.sender.queue.Len() / queueStep * queueStep
	if packets == p.reported || p.conn.env.isClient {
		return false
	}
	p.conn.env.queues.record(p, packets)
	return true
}

// record needs p.mu.
func (l *queueLedger) record(p *Peer, packets int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.conn.vital {
		l.vital += packets - p.reported
	} else {
		l.total += packets - l.others[p]
		if l.others == nil {
			l.others = map[*Peer]int{}
		}
		if l.others[p] = packets; packets == 0 {
			delete(l.others, p)
		}
	}
	p.reported = packets
}

func (l *queueLedger) vitalFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.vital > l.limit
}

// shed ends peers until the rest fit. The caller holds no Peer's lock.
func (l *queueLedger) shed() {
	for p := l.takeFurthestBehind(); p != nil; p = l.takeFurthestBehind() {
		p.mu.Lock()
		if !p.conn.vital { // it may have been admitted meanwhile
			p.conn.closure.deaf = true
			p.conn.hangUp(ReasonOverloaded)
			p.conn.sender.discard()
			p.reportQueue()
			p.markDirty()
		}
		p.mu.Unlock()
	}
}

// takeFurthestBehind returns nil while the queues are within the budget.
func (l *queueLedger) takeFurthestBehind() (furthest *Peer) {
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
