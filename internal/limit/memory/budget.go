package memory

import (
	"sync"
	"time"
)

const (
	// Unreserved is how much of an unfinished message a connection may hold without asking, so that those who use a
	// budget up cannot stop everyone's ordinary messages.
	Unreserved = 64 << 10
	// RetryInterval is how often a connection that was refused memory asks again.
	RetryInterval = 50 * time.Millisecond
)

// Budget bounds the memory of connections on any transport. It gives a third each to unfinished messages, to the
// queues of protected connections, and to those of the others. It is safe for concurrent use.
type Budget struct {
	mostQueued     int // for each of the two kinds
	mostUnfinished int // for the others; protected connections may bring it to twice that
	evicted        func()

	mu                            sync.Mutex // taken after the lock of a Share's connection
	unfinished, protected, others Account
	queues                        map[*Share]int // of the others
}

// NewBudget always has room for a message of the largest size. It calls evicted for each connection that it ends.
func NewBudget(bytes, largestMessage int, evicted func()) *Budget {
	return &Budget{
		mostQueued: bytes / 3, mostUnfinished: max(bytes/3/2, largestMessage), evicted: evicted, queues: map[*Share]int{},
	}
}

// Held is all that is queued and reserved.
func (b *Budget) Held() int { return b.unfinished.Held() + b.protected.Held() + b.others.Held() }

// Shed ends the connections that are furthest behind, until the rest fit. The caller holds no connection's lock.
func (b *Budget) Shed() {
	for share := b.takeFurthestBehind(); share != nil; share = b.takeFurthestBehind() {
		b.evicted()
		share.Evict()
	}
}

// takeFurthestBehind returns nil while the queues are within the budget.
func (b *Budget) takeFurthestBehind() (furthest *Share) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.others.Held() <= b.mostQueued {
		return nil
	}
	most := 0
	for share, bytes := range b.queues {
		if bytes > most {
			furthest, most = share, bytes
		}
	}
	b.others.Add(-most)
	delete(b.queues, furthest)
	return furthest
}

// Share is one connection's part of a budget. That connection's lock guards it.
type Share struct {
	Budget *Budget
	// Evict ends the connection and empties its queue without blocking, unless it has become protected meanwhile.
	Evict func()

	protected bool
	queued    int
}

// Protect spares the connection from Shed, and gives it memory for large messages that the others cannot use up.
func (s *Share) Protect() {
	queued := s.queued
	s.SetQueued(0)
	s.protected = true
	s.SetQueued(queued)
}

// Protected reports whether Protect has been called.
func (s *Share) Protected() bool { return s.protected }

// SetQueued states the size of the connection's queue. If that grew, follow it with [Budget.Shed].
func (s *Share) SetQueued(bytes int) (grew bool) {
	b, before := s.Budget, s.queued
	if bytes == before {
		return false
	}
	s.queued = bytes
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.protected {
		b.protected.Add(bytes - before)
	} else {
		b.others.Add(bytes - b.queues[s]) // Shed may have written the queue off already
		if b.queues[s] = bytes; bytes == 0 {
			delete(b.queues, s)
		}
	}
	return bytes > before
}

// Reserve asks for the memory to receive a large message. If it is given, follow it with Release.
func (s *Share) Reserve(bytes int) bool {
	b := s.Budget
	b.mu.Lock()
	defer b.mu.Unlock()
	most := b.mostUnfinished
	if s.protected {
		most *= 2
	} else if b.protected.Held() > b.mostQueued { // the others' messages are what fills those queues
		return false
	}
	if b.unfinished.Held()+bytes > most {
		return false
	}
	b.unfinished.Add(bytes)
	return true
}

// Release undoes Reserve, and needs no lock.
func (s *Share) Release(bytes int) { s.Budget.unfinished.Add(-bytes) }
