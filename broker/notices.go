package broker

import (
	"context"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/util/wait"
)

// notices wakes the requests that wait for a change in a relay's record. The zero value is ready to use.
type notices struct {
	mu      sync.Mutex
	byRelay map[string]map[wait.Signal]struct{}
}

// subscribe must come before the read whose result the caller waits to see change.
func (n *notices) subscribe(relayID string) (changed wait.Signal, cancel func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byRelay == nil {
		n.byRelay = map[string]map[wait.Signal]struct{}{}
	}
	if n.byRelay[relayID] == nil {
		n.byRelay[relayID] = map[wait.Signal]struct{}{}
	}
	changed = wait.NewSignal()
	n.byRelay[relayID][changed] = struct{}{}
	return changed, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if delete(n.byRelay[relayID], changed); len(n.byRelay[relayID]) == 0 {
			delete(n.byRelay, relayID)
		}
	}
}

func (n *notices) raise(relayID string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for changed := range n.byRelay[relayID] {
		changed.Raise()
	}
}

// awaitChange returns at a notice, or at the next multiple of the interval, since a notice can be lost.
func awaitChange(ctx context.Context, changed wait.Signal, interval time.Duration) error {
	select {
	case <-changed:
	case <-time.After(max(time.Until(time.Now().Truncate(interval).Add(interval)), wait.Soon)):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// announce tells every broker that a relay has new orders, has answered some, or cannot be reached. This one does not
// depend on the store to hear it.
func (f *fleet) announce(ctx context.Context, relayID string) {
	f.wake(relayID)
	f.store.Announce(ctx, relayID)
}

func (f *fleet) wake(relayID string) {
	f.relayReads.Forget(relayID) // a read that is under way may predate the change
	f.notices.raise(relayID)
}
