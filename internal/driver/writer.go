package driver

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/engine/link"
)

// Batches are borrowed for each burst of writing, so an idle connection holds none.
var batches = sync.Pool{New: func() any { return new(link.Batch) }}

// writer is one way out of a connection. When it is woken, it runs on one of the group's goroutines until there is
// nothing more that may go.
type writer struct {
	conn     *Conn
	transmit func(time.Time, *link.Batch) (more bool)
	send     func(*link.Batch)

	wakes   atomic.Int64 // those that it has yet to act on
	running sync.Mutex
	stopped bool
}

// Wake implements [outbox.Waker].
func (w *writer) Wake() {
	if w.wakes.Add(1) == 1 {
		w.conn.scheduling.Group.submit(w)
	}
}

func (w *writer) run() {
	w.running.Lock()
	defer w.running.Unlock()
	batch := batches.Get().(*link.Batch)
	defer batches.Put(batch)
	for wakes := w.wakes.Load(); wakes > 0 && !w.stopped; wakes = w.wakes.Add(-wakes) {
		for more := true; more; w.send(batch) {
			more = w.transmit(time.Now(), batch)
		}
		w.conn.scheduling.Group.schedule(w.conn)
	}
}

// stop returns once the writer will not touch the connection again.
func (w *writer) stop() {
	w.running.Lock()
	defer w.running.Unlock()
	w.stopped = true
}
