package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/culvert/culvert/internal/util/wait"
)

const (
	maxCalm = 12 * time.Second
	// maxOutage lies on both sides of the silence after which a relay counts as dead.
	maxOutage = 5 * time.Second
)

// tier is in the order in which servers must come back.
type tier int

const (
	redisTier tier = iota
	brokerTier
	relayTier
)

type fault struct {
	name  string
	tier  tier
	cause func() (mend func())
}

// disrupt causes faults until ctx ends, and leaves every server running. It deals them from a shuffled deck, so
// that each has its turn.
func (f *fleet) disrupt(ctx context.Context, random *rand.Rand) {
	var deck []fault
	for wait.Sleep(ctx, upTo(random, maxCalm)) == nil {
		if len(deck) == 0 {
			deck = f.faults(random)
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		atOnce := 1
		if len(deck) > 1 && deck[0].tier != deck[1].tier && random.IntN(3) == 0 {
			atOnce = 2
		}
		f.inflict(ctx, deck[:atOnce], upTo(random, maxOutage))
		deck = deck[atOnce:]
	}
}

func (f *fleet) inflict(ctx context.Context, faults []fault, outage time.Duration) {
	slices.SortFunc(faults, func(a, b fault) int { return int(a.tier - b.tier) })
	var mends []func()
	for _, fault := range faults {
		f.log.note("fault: %s, for %v", fault.name, outage)
		f.log.add("faults: "+fault.name, 1)
		mends = append(mends, fault.cause())
	}
	_ = wait.Sleep(ctx, outage)
	for _, mend := range mends {
		mend()
	}
}

func (f *fleet) faults(random *rand.Rand) []fault {
	restart := func(signal syscall.Signal, candidates ...*server) func() func() {
		s := candidates[random.IntN(len(candidates))]
		return func() func() {
			s.end(signal)
			return s.start
		}
	}
	return []fault{
		{"relay killed", relayTier, restart(syscall.SIGKILL, f.restlessRelays...)},
		{"relay drained", relayTier, restart(syscall.SIGTERM, f.restlessRelays...)},
		{"broker killed", brokerTier, restart(syscall.SIGKILL, f.restlessBroker)},
		{"broker stopped", brokerTier, restart(syscall.SIGTERM, f.restlessBroker)},
		{"Redis restarted with its data", redisTier, func() func() {
			must(f.t, f.redis.Client().Save(f.t.Context()).Err())
			f.redis.Stop()
			return f.redis.Restart
		}},
		{"Redis restarted empty", redisTier, func() func() {
			f.redis.Stop()
			return f.redis.RestartEmpty
		}},
		{"Redis flushed", redisTier, func() func() {
			f.redis.Flush()
			return func() {}
		}},
	}
}
