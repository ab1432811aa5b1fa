package main

import (
	"slices"
	"testing"
	"time"
)

func TestSilentRouteStalls(t *testing.T) {
	busy, silent := route{roomTraffic, "a0", "a1"}, route{roomTraffic, "a1", "a0"}
	start := time.Now()
	var p progress
	p.expect(start, []route{busy, silent})
	p.advance(start.Add(time.Second), busy)
	if stalled := p.stalled(start.Add(stallLimit)); !slices.Equal(stalled, []route{silent}) {
		t.Errorf("stalled: %v, want only %v", stalled, silent)
	}
}
