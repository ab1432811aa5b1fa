package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

const (
	// concurrentUpdates lets a full report fit in a heartbeat's time, with Redis some milliseconds away.
	concurrentUpdates = 16
	// maxCorrectedRules is one app's part of a reply: a few MiB, of the 16 that a relay will read.
	maxCorrectedRules = 4 * grant.MaxRules
)

// reconcile brings the store into line with what a relay holds, and returns what the relay must change in turn.
func (f *fleet) reconcile(ctx context.Context, relay store.Relay, held []heartbeat.Match) ([]heartbeat.Order, error) {
	now, corrections := time.Now(), make([]heartbeat.Order, len(held))
	var updates errgroup.Group
	updates.SetLimit(concurrentUpdates)
	for i, match := range held {
		updates.Go(func() (err error) {
			corrections[i], err = f.reconcileMatch(ctx, now, relay, match)
			return err
		})
	}
	err := updates.Wait()
	return withinShares(slices.DeleteFunc(corrections, func(o heartbeat.Order) bool { return o.Action == "" })), err
}

// withinShares leaves corrections past their app's share for when those matches are next reported.
func withinShares(corrections []heartbeat.Order) (kept []heartbeat.Order) {
	weights := map[string]int{}
	for _, order := range corrections {
		if total := weights[order.Match.App] + order.Rules.Weight(); total <= maxCorrectedRules {
			weights[order.Match.App], kept = total, append(kept, order)
		}
	}
	return kept
}

// reconcileMatch returns the zero order if the relay has it right.
func (f *fleet) reconcileMatch(
	ctx context.Context, now time.Time, relay store.Relay, held heartbeat.Match,
) (heartbeat.Order, error) {
	var before store.Match
	after, err := f.store.UpdateMatch(ctx, held.App, held.Name, func(current store.Match) store.Match {
		before = current
		next := claimed(now, current, relay, held)
		if next.Instance == held.Instance && next.Run == relay.Run {
			next.Members = held.Members
		}
		return next
	})
	if errors.Is(err, store.ErrFull) {
		return heartbeat.Order{}, nil // it is reported again, and must not cost the relay its heartbeat
	}
	if !after.Exists() {
		after = before
	} else if running(before) && before.Run != after.Run {
		f.noteMove(ctx, before, relay.ID)
	}
	if err == nil && running(after) && after.Instance == held.Instance && after.Run == relay.Run {
		err = f.reconcileLists(ctx, after, held)
	}
	if order, needed := correction(now, after, relay, held); needed && err == nil {
		return order, nil
	}
	return heartbeat.Order{}, err
}

// claimed returns a match's record after a relay has reported it, or the zero value if that changes nothing.
// Where two placements meet, the higher generation wins.
func claimed(now time.Time, current store.Match, relay store.Relay, held heartbeat.Match) store.Match {
	switch {
	case slices.Contains(current.Ended, held.Instance) && held.Rules.Ended:
		return withEndConfirmed(current, held.Instance, relay.Run)
	case slices.Contains(current.Ended, held.Instance):
		return store.Match{}
	case held.Generation > current.Generation:
		current = placeOn(current, held.Identity(), relay)
	case current.Instance != held.Instance && held.Rules.Ended:
		return withEnded(current, held.Instance)
	case current.Instance != held.Instance:
		return store.Match{}
	case current.Run != relay.Run:
		return withRules(now, current, held.Rules) // after a lost store, the old relay may be the one that knows them
	}
	current.Roles = current.Roles || held.Roles
	current.Room, current.EndConfirmed = current.Room.Latest(held.Room), held.Rules.Ended
	return keepUntil(withRules(now, current, held.Rules), now.Add(forgetAfter))
}

func correction(now time.Time, record store.Match, relay store.Relay, held heartbeat.Match) (_ heartbeat.Order, needed bool) {
	order := heartbeat.Order{Action: heartbeat.Apply, Match: heartbeat.NewMatch(held.Identity(), 0), Rules: record.Rules}
	switch {
	case slices.Contains(record.Ended, held.Instance):
		order.Rules = rulesOf(record, held.Instance)
	case record.Instance != held.Instance || record.Run != relay.Run:
		return heartbeat.Order{Action: heartbeat.Move, Match: order.Match}, held.Members > 0
	}
	return order, (!order.Rules.Ended || !held.Rules.Ended) && !order.Rules.Equal(held.Rules.Pruned(now))
}
