package main

import (
	"sync"
	"time"
)

// stallLimit outlasts several faults in a row, each of which may take a room's timeout to get over.
const stallLimit = time.Minute

// progress notices routes that carry nothing, since silence would pass every other check.
type progress struct {
	mu    sync.Mutex
	heard map[route]time.Time
}

func (p *progress) expect(now time.Time, routes []route) {
	for _, r := range routes {
		p.advance(now, r)
	}
}

func (p *progress) advance(now time.Time, r route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.heard == nil {
		p.heard = map[route]time.Time{}
	}
	p.heard[r] = now
}

// stalled names each stall once.
func (p *progress) stalled(now time.Time) (routes []route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for r, at := range p.heard {
		if now.Sub(at) >= stallLimit {
			routes = append(routes, r)
			delete(p.heard, r)
		}
	}
	return routes
}
