package main

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// heapShare leaves the rest of the memory to sockets, which a container is charged for too.
const heapShare = 0.8

// adoptMemoryLimit tells the collector, and so the limits' defaults, what the container or machine has.
// GOMEMLIMIT wins, and where neither can be read there is no limit.
func adoptMemoryLimit() {
	_, _ = memlimit.Set(memlimit.WithRatio(heapShare),
		memlimit.WithProvider(memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)))
}

// collectSooner is for a relay, unless GOGC is set. Its heap is mostly connections, and forwarding makes no garbage, so
// Go's usual room for as much again would only keep what handshakes left behind.
func collectSooner() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(60)
	}
}
