package files

import (
	"context"
	"sync"
	"time"
)

// gatherTime is the longest that a receiver waits for others to answer their offers. After an outage their next tries
// are further apart.
const gatherTime, regatherTime = 500 * time.Millisecond, 2500 * time.Millisecond

// gate starts uploads together, so that they can share their data.
type gate struct {
	mu       sync.Mutex
	expected map[string]bool // by player
	opened   chan struct{}   // nil unless someone waits
}

func (g *gate) expect(player string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.expected[player] = true
}

// arrive says that a player's upload is ready, or never will be.
func (g *gate) arrive(player string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if delete(g.expected, player); len(g.expected) == 0 {
		g.open(g.opened)
	}
}

func (g *gate) open(opened chan struct{}) {
	if opened != nil && opened == g.opened {
		close(opened)
		g.opened = nil
	}
}

func (g *gate) wait(ctx context.Context, again bool) {
	limit := gatherTime
	if again {
		limit = regatherTime
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.expected) == 0 {
		return
	}
	if g.opened == nil {
		g.opened = make(chan struct{})
	}
	opened := g.opened
	g.mu.Unlock()
	select {
	case <-opened:
	case <-ctx.Done():
	case <-time.After(limit):
	}
	if g.mu.Lock(); ctx.Err() == nil {
		g.open(opened)
	}
}
