// Package simnet is an in-memory network for tests, with delay, loss, bottlenecks, NATs and crashes.
//
// It blocks only in ways that [testing/synctest] understands, so a minute of bad weather costs no real time.
// Hosts form a star: a packet crosses its sender's up link, then its receiver's down link. Traffic within one
// host crosses neither.
package simnet

import (
	"container/heap"
	"net/netip"
	"sync"
	"time"
)

// Network is a set of hosts. Under synctest, make it and close it inside the bubble.
type Network struct {
	seed    uint64
	start   time.Time
	wake    chan struct{}
	running sync.WaitGroup

	// mu guards the fields below and those of every host and socket. Events run with it held.
	mu        sync.Mutex
	closed    bool
	hosts     map[netip.Addr]*Host
	nats      map[netip.Addr]*NAT
	detours   map[[2]*Host]time.Duration
	events    eventQueue
	scheduled uint64
	stalled   []func() // TCP's work that waits for a link to come back

	// The filter runs under a lock of its own, so that it may call the hosts' methods.
	filterMu sync.Mutex
	filter   func(from, to netip.AddrPort, payload []byte) bool
}

// New starts a network. The seed fixes each link's sequence of losses, duplicates and jitter.
func New(seed uint64) *Network {
	n := &Network{
		seed: seed, start: time.Now(), wake: make(chan struct{}, 1),
		hosts: map[netip.Addr]*Host{}, nats: map[netip.Addr]*NAT{}, detours: map[[2]*Host]time.Duration{},
	}
	n.running.Go(n.run)
	return n
}

// Close closes every socket and waits for the network's goroutine.
func (n *Network) Close() {
	n.mu.Lock()
	n.closed = true
	for _, h := range n.hosts {
		h.crash()
	}
	n.mu.Unlock()
	n.wakeUp()
	n.running.Wait()
}

// Host returns the host with this address, which starts with perfect links. It panics if ip is not an address.
func (n *Network) Host(ip string) *Host {
	addr := netip.MustParseAddr(ip).Unmap()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hosts[addr] == nil {
		n.hosts[addr] = newHost(n, addr)
	}
	return n.hosts[addr]
}

// Filter shows keep each UDP packet as it is sent, one at a time, and drops those for which it returns false.
// It must not block, hold on to the payload or call Filter. Nil removes it.
func (n *Network) Filter(keep func(from, to netip.AddrPort, payload []byte) bool) {
	n.filterMu.Lock()
	defer n.filterMu.Unlock()
	n.filter = keep
}

func (n *Network) keeps(from, to netip.AddrPort, payload []byte) bool {
	n.filterMu.Lock()
	defer n.filterMu.Unlock()
	return n.filter == nil || n.filter(from, to, payload)
}

func (n *Network) now() time.Duration { return time.Since(n.start) }

// after schedules do. Events that fall due together run in the order they were scheduled.
func (n *Network) after(delay time.Duration, do func()) {
	n.scheduled++
	e := &event{due: n.now() + delay, order: n.scheduled, do: do}
	heap.Push(&n.events, e)
	if n.events[0] == e {
		n.wakeUp()
	}
}

func (n *Network) wakeUp() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

func (n *Network) run() {
	timer := time.NewTimer(time.Hour) // until there is an event
	defer timer.Stop()
	for n.runDue(timer) {
		select {
		case <-n.wake:
		case <-timer.C:
		}
	}
}

// runDue sets the timer for the next event, and reports whether the network is still open.
func (n *Network) runDue(timer *time.Timer) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for !n.closed && len(n.events) > 0 {
		if wait := n.events[0].due - n.now(); wait > 0 {
			timer.Reset(wait)
			break
		}
		heap.Pop(&n.events).(*event).do()
	}
	return !n.closed
}

type event struct {
	due   time.Duration
	order uint64
	do    func()
}

type eventQueue []*event

func (q eventQueue) Len() int      { return len(q) }
func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *eventQueue) Push(e any)   { *q = append(*q, e.(*event)) }

func (q eventQueue) Less(i, j int) bool {
	return q[i].due < q[j].due || q[i].due == q[j].due && q[i].order < q[j].order
}

func (q *eventQueue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return e
}
