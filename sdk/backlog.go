package sdk

import (
	"context"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// backlogRoom is how much reliable data may wait in one pipe before its sender has to.
const backlogRoom = 2 << 20

// backlog counts the reliable bytes that a pipe has yet to hand to its connection.
type backlog struct {
	mu    sync.Mutex
	bytes int
	freed chan struct{} // nil unless a sender waits
}

// reserve takes room, or returns a channel that closes when there may be some.
func (b *backlog) reserve(cost int) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes < backlogRoom {
		b.bytes += cost
		return nil
	}
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	return b.freed
}

// add takes room whether or not there is any.
func (b *backlog) add(cost int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bytes += cost
}

// Refund implements [outbox.Payer].
func (b *backlog) Refund(_ time.Time, cost int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes -= cost; b.bytes < backlogRoom && b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

func reliableCost(m Message) int { return len(m.Data) + frame.PartOverhead }

// awaitRoom returns nil once the message may be queued. It needs the pipe's lock, and gives it up while it waits.
func (p *Pipe) awaitRoom(ctx context.Context, m Message) error {
	for {
		if err := p.maySend(); err != nil || m.Delivery != pipe.Reliable {
			return err
		}
		freed := p.backlog.reserve(reliableCost(m))
		if freed == nil {
			return nil
		} else if m.NoWait {
			return pipe.ErrBacklogFull.Errorf("%d bytes of reliable data are waiting: send it later", backlogRoom)
		}
		p.mu.Unlock()
		select {
		case <-freed:
		case <-p.done:
		case <-ctx.Done():
		}
		if p.mu.Lock(); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}
