package broker

import (
	"context"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/grant"
	"github.com/culvert/culvert/internal/heartbeat"
)

// reconcile brings the store into line with what a relay holds, and returns what the relay must change in turn.
func (f *fleet) reconcile(ctx context.Context, relay store.Relay, held []heartbeat.Match) ([]heartbeat.Order, error) {
	now := time.Now()
	var corrections []heartbeat.Order
	for _, match := range held {
		var before store.Match
		after, err := f.store.UpdateMatch(ctx, match.App, match.Name, func(current store.Match) store.Match {
			before = current
			return claimed(now, current, relay, match)
		})
		if err != nil {
			return nil, err
		}
		if !after.Exists() {
			after = before
		} else if running(before) && before.Run != after.Run {
			f.noteMove(ctx, before, relay.ID)
		}
		if order, needed := correction(now, after, relay, match); needed {
			corrections = append(corrections, order)
		}
	}
	return corrections, nil
}

// claimed returns a match's record after a relay has reported it, or the zero value if that changes nothing.
// Where two placements meet, the higher generation wins.
func claimed(now time.Time, current store.Match, relay store.Relay, held heartbeat.Match) store.Match {
	switch {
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
	current.Room = current.Room.Latest(held.Room)
	return keepUntil(withRules(now, current, held.Rules), now.Add(forgetAfter))
}

func correction(now time.Time, record store.Match, relay store.Relay, held heartbeat.Match) (_ heartbeat.Order, needed bool) {
	order := heartbeat.Order{Action: heartbeat.Apply, Match: heartbeat.NewMatch(held.Identity(), 0), Rules: record.Rules}
	switch {
	case slices.Contains(record.Ended, held.Instance):
		order.Rules = grant.Rules{Ended: true}
	case record.Instance != held.Instance || record.Run != relay.Run:
		return heartbeat.Order{Action: heartbeat.Move, Match: order.Match}, held.Members > 0
	}
	return order, !order.Rules.Equal(held.Rules.Pruned(now))
}
