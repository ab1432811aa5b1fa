package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/util/wait"
)

// warmUp comes before the first measurement, so that what a server builds on first use is not taken for a leak.
const warmUp = 30 * time.Second

func soak(t *testing.T, duration time.Duration, seed uint64) {
	if _, err := exec.LookPath("redis-server"); err != nil {
		t.Fatal("the soak needs redis-server on the PATH") // the rig would skip, and so pass
	}
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	must(t, e2e.Build(t.TempDir()))
	log := openJournal(t)
	fmt.Printf("Soaking for %v after a warm-up of %v, with --seed %d. Journal: %s\n", duration, warmUp, seed, log.file.Name())

	random := rand.New(rand.NewPCG(seed, 0))
	fleet := startFleet(t, log)
	load(ctx, fleet, random, warmUp)
	before := fleet.measureIdle(ctx)
	load(ctx, fleet, random, duration)
	after := fleet.measureIdle(ctx)
	fleet.stop()

	log.printCounts()
	for _, server := range fleet.steady() {
		fmt.Printf("%s: %s\n", server.name, describeChange(before[server], after[server]))
		for _, problem := range judgeChange(before[server], after[server], server.allowance) {
			log.fail("%s %s", server.name, problem)
		}
	}
	for _, required := range []string{countResumed, countTails} {
		if log.count(required) == 0 {
			log.fail("there were no %s: run for longer", required)
		}
	}
}

// load runs the parties and the faults, and returns when every player has gone.
func load(ctx context.Context, f *fleet, random *rand.Rand, duration time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, duration)
	records := collectRecords(f.t, f.log)
	defer records.close()
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	var routes []route
	for i, region := range []string{steadyRegion, restlessRegion, restlessRegion} {
		p := party{
			name: string(rune('a' + i)), region: region, fleet: f, records: records.input,
			random: rand.New(rand.NewPCG(random.Uint64(), 0)),
		}
		routes = append(routes, p.routes()...)
		running.Go(func() { p.playMatches(ctx) })
	}
	records.progress.expect(time.Now(), routes)
	running.Go(func() {
		for wait.Sleep(ctx, time.Second) == nil {
			for _, stalled := range records.progress.stalled(time.Now()) {
				f.log.fail("stalled: no %v for %v", stalled, stallLimit)
			}
		}
	})
	f.disrupt(ctx, rand.New(rand.NewPCG(random.Uint64(), 0)))
}

// upTo is a random time below limit.
func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
