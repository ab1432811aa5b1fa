package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

const (
	// checkTime is the least that a relay has to answer a check. It is over the round trip to any part of the world.
	checkTime = 400 * time.Millisecond
	// lateAfter is the silence after which a failed check counts against a relay whose open request has not broken.
	lateAfter = heartbeat.Interval + heartbeat.Interval/2
	// justHeard spares a relay a check. Each check brings a heartbeat, so this bounds their rate across all brokers.
	justHeard = 200 * time.Millisecond
)

// checkLost returns a relay's record after a check that a player's report of its loss has asked for. All who report
// one run share a check.
func (f *fleet) checkLost(ctx context.Context, use *usage, relay store.Relay) (store.Relay, error) {
	if relay.Unreachable || time.Since(relay.Heard) < justHeard {
		return relay, nil
	}
	// All the players of a dead relay wait here together, and must not take the places of their app's other renewals.
	use.whileIdle(func() {
		_, _, _ = f.checks.Do("lost "+relay.Run, func() (any, error) {
			f.check(relay.ID, relay.Run, max(lateAfter-time.Since(relay.Heard), checkTime))
			return nil, nil
		})
	})
	return f.store.Relay(ctx, relay.ID)
}

// checkBroken checks a relay whose open request has broken. It does not wait for a player's report, so that the
// answer is ready when that comes.
func (f *fleet) checkBroken(id, run string) {
	_, _, _ = f.checks.Do("broken "+run, func() (any, error) {
		f.check(id, run, checkTime)
		return nil, nil
	})
}

// check marks a relay unreachable if it answers neither an order nor a probe in time. Either alone could fail with a
// healthy relay: the order if the relay's broker or proxy has gone, and the probe if a firewall stops it.
// A store that fails proves nothing about the relay.
func (f *fleet) check(id, run string, patience time.Duration) {
	changed, unsubscribe := f.notices.subscribe(id)
	defer unsubscribe()
	relay, serial, err := f.orderCheck(f.lifetime, id, run)
	if err != nil || serial == 0 {
		return
	}
	unanswered := func(r store.Relay) bool { return r.Run == run && !r.Unreachable && hasOrder(r, serial) }

	ctx, cancel := context.WithTimeout(f.lifetime, patience)
	var probing sync.WaitGroup
	var answeredProbe bool
	probing.Go(func() {
		defer cancel()
		answeredProbe = f.prober.Reaches(ctx, relay.Probe)
	})
	for current := relay; err == nil && unanswered(current); {
		current, err = f.pollRelay(ctx, id, changed)
	}
	timedOut := ctx.Err() != nil && f.lifetime.Err() == nil
	cancel()
	if probing.Wait(); answeredProbe || !timedOut {
		return
	}

	marked, err := f.store.UpdateRelay(f.lifetime, id, func(current store.Relay) store.Relay {
		// One late heartbeat does not clear it, as that may have been sent before the relay died.
		if !unanswered(current) || current.Sequence > relay.Sequence+1 {
			return store.Relay{}
		}
		// With no registration, any broker that hears from it again asks for all its matches, and so finds those that moved.
		current.Unreachable, current.Registration = true, ""
		return current
	})
	if err == nil && marked.Exists() {
		f.log.Warn("relay unreachable; its matches move as their players report it lost", "relay", id, "run", run)
		f.announce(f.lifetime, id)
	}
}

// orderCheck returns a relay's record and the serial of a check that it has yet to answer, of which it is given only
// one at a time. The serial is 0 if the run is not alive.
func (f *fleet) orderCheck(ctx context.Context, id, run string) (_ store.Relay, serial uint64, _ error) {
	relay, err := f.store.Relay(ctx, id)
	if err != nil || relay.Run != run || !alive(time.Now(), relay) {
		return store.Relay{}, 0, err
	}
	if i := slices.IndexFunc(relay.Orders, func(o heartbeat.Order) bool { return o.Action == heartbeat.Check }); i >= 0 {
		return relay, relay.Orders[i].Serial, nil
	}
	relay, err = f.order(ctx, nil, id, run, heartbeat.Order{Action: heartbeat.Check})
	return relay, relay.LastOrder, err
}
