// Package shard is the event loop of one UDP socket, for any protocol. Each turn reads a batch of datagrams, hands them
// over, and then serves the peers that have work or are due, so that all that is owed leaves in one batch.
package shard

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/net/udp"
	"github.com/culvert/culvert/internal/util/deadline"
)

// ReadBuffer is where a datagram is cut off. It is more than an Ethernet frame holds, so that a longer one shows.
const ReadBuffer = 1536

// Config joins a loop to a protocol whose peers are of type P. Its functions run on the loop's goroutine, and must
// not block.
type Config[P any] struct {
	Socket udp.Socket
	// Batch is how many datagrams are read at once.
	Batch int
	// Coalesce lets datagrams gather for a millisecond while many peers are sending, as [Loop.Heard] tells. It saves
	// system calls only on a native socket.
	Coalesce bool
	// Receive borrows a datagram.
	Receive func(now time.Time, packet *udp.Packet)
	// Serve sends what a peer is owed, and schedules it again. It may be called early, twice in one turn, or for a
	// peer that has left since it was marked.
	Serve func(now time.Time, peer P)
	// SendFailed counts datagrams that the socket refused.
	SendFailed func(count int)
}

// Loop drives one socket. Any goroutine may call MarkDirty, Post and Stop. The other methods are for the loop's own,
// or for one goroutine while the loop is not running. Once its buffers have grown it allocates nothing.
type Loop[P any] struct {
	config   Config[P]
	stopping atomic.Bool

	deadlines   deadline.Queue[P]
	load        load
	in, out     []udp.Packet
	beingServed []P

	mu       sync.Mutex
	dirty    []P
	tasks    []func(time.Time)
	sleeping bool
}

// New returns a loop that does nothing until Run. The socket is still the caller's to close.
func New[P any](config Config[P]) *Loop[P] {
	l := &Loop[P]{config: config, in: make([]udp.Packet, config.Batch)}
	for i := range l.in {
		l.in[i].Data = make([]byte, ReadBuffer)
	}
	return l
}

// Run returns after Stop, or when the socket fails.
func (l *Loop[P]) Run() error {
	for busy, n := false, 0; !l.stopping.Load(); {
		var err error
		if n, err = l.read(busy, n); err != nil {
			return err
		}
		now := time.Now()
		l.Turn(now, l.in[:n])
		busy = l.config.Coalesce && l.load.busy(now)
	}
	return nil
}

// Stop makes Run return once its turn is over.
func (l *Loop[P]) Stop() {
	l.stopping.Store(true)
	l.config.Socket.Wake()
}

// read gets the next batch, in a way that depends on the load and on the size of the previous one.
func (l *Loop[P]) read(busy bool, previous int) (int, error) {
	socket := l.config.Socket
	if busy && previous > 0 {
		if previous < len(l.in) {
			time.Sleep(batchPause)
		}
		return socket.PollBatch(l.in)
	}
	if l.deadlines.Due(time.Now()) {
		return socket.PollBatch(l.in)
	}
	if idle := l.PrepareToSleep(); !idle {
		return socket.PollBatch(l.in)
	}
	n, err := socket.ReadBatch(l.in, l.Deadline())
	l.mu.Lock()
	l.sleeping = false
	l.mu.Unlock()
	return n, err
}

// PrepareToSleep reports whether no work is waiting. If none is, the next that comes wakes the socket.
func (l *Loop[P]) PrepareToSleep() (idle bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sleeping = len(l.dirty) == 0 && len(l.tasks) == 0
	return l.sleeping
}

// MarkDirty has a peer served in this turn or the next. The caller bounds the list, by not marking a peer again
// before it has been served.
func (l *Loop[P]) MarkDirty(peer P) {
	l.mu.Lock()
	l.dirty = append(l.dirty, peer)
	l.unlockAndWake()
}

// Post has a task run on the loop's goroutine, unless the loop stops first. The caller bounds their number.
func (l *Loop[P]) Post(task func(now time.Time)) {
	l.mu.Lock()
	l.tasks = append(l.tasks, task)
	l.unlockAndWake()
}

func (l *Loop[P]) unlockAndWake() {
	wake := l.sleeping
	l.sleeping = false
	l.mu.Unlock()
	if wake {
		l.config.Socket.Wake()
	}
}

// Turn is one round of Run. With Deadline and PrepareToSleep, it lets a test step a loop by hand.
func (l *Loop[P]) Turn(now time.Time, batch []udp.Packet) {
	for i := range batch {
		l.config.Receive(now, &batch[i])
	}
	l.mu.Lock()
	peers, tasks := l.dirty, l.tasks
	l.dirty, l.tasks = l.beingServed, nil
	l.mu.Unlock()

	for _, task := range tasks {
		task(now)
	}
	for l.deadlines.Due(now) {
		peers = append(peers, l.deadlines.Pop())
	}
	for _, peer := range peers {
		l.Serve(now, peer)
	}
	clear(peers)
	l.beingServed = peers[:0]
	l.Flush()
}

// Serve serves a peer at once.
func (l *Loop[P]) Serve(now time.Time, peer P) {
	l.config.Serve(now, peer)
	if len(l.out) >= len(l.in) {
		l.Flush()
	}
}

// Send queues a copy of a datagram. The queue is written at the end of the turn, and whenever serving a peer has
// brought it to a batch.
func (l *Loop[P]) Send(datagram []byte, remote netip.AddrPort, local netip.Addr) {
	n := len(l.out)
	if n < cap(l.out) {
		l.out = l.out[:n+1] // to reuse the buffer that is there
	} else {
		l.out = append(l.out, udp.Packet{})
	}
	l.out[n] = udp.Packet{Data: append(l.out[n].Data[:0], datagram...), Remote: remote, Local: local}
}

// Flush writes the queue.
func (l *Loop[P]) Flush() {
	if failed := l.config.Socket.WriteBatch(l.out); failed > 0 {
		l.config.SendFailed(failed)
	}
	l.out = l.out[:0]
}
