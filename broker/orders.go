package broker

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

// maxOrders is how many one relay may have waiting, which is about a second's worth.
const maxOrders = 2048

// orderFor is order for the relay that holds a match. The serial is 0 if that run is not alive.
func (f *fleet) orderFor(ctx context.Context, use *usage, match store.Match, order heartbeat.Order) (serial uint64, _ error) {
	order.Match = heartbeat.NewMatch(match.Match, 0)
	relay, err := f.order(ctx, use, match.RelayID, match.Run, order)
	return relay.LastOrder, err
}

// order queues an order in the relay's record, for whichever broker holds its open request or hears it next. It returns
// that record, whose LastOrder is the order's serial, or the zero value if the run is not alive. Should the run come
// back, it reports all that it holds, and is corrected then.
func (f *fleet) order(ctx context.Context, use *usage, id, run string, order heartbeat.Order) (store.Relay, error) {
	now := time.Now()
	var full, overShare, tooOld bool
	relay, err := f.store.UpdateRelay(ctx, id, func(relay store.Relay) store.Relay {
		full, overShare = len(relay.Orders) >= maxOrders, alive(now, relay) && use.atOrderLimit(relay.Orders, order)
		// A dead relay can have more matches than its record has room for moves.
		needless := relay.Unreachable && order.Action == heartbeat.Move
		tooOld = relay.Run == run && order.NeedsRoles() && lacksRoles(relay) // it would skip the order, and confirm it
		if full = full && !needless; full || overShare || needless || tooOld || relay.Run != run || !alive(now, relay) {
			return store.Relay{}
		}
		relay.LastOrder = grant.Rise(now, relay.LastOrder)
		order.Serial = relay.LastOrder
		relay.Orders = append(slices.Clip(relay.Orders), order)
		return withPendingDrain(relay)
	})
	if tooOld {
		return store.Relay{}, tooOldForRoles(id)
	}
	if overShare {
		return store.Relay{}, use.refuseOrder()
	}
	if full {
		return store.Relay{}, reply.TryAgain(api.ErrUnavailable, "relay %q has %d orders waiting: try again shortly", id, maxOrders)
	}
	if relay.Exists() {
		f.announce(ctx, id)
	}
	return relay, err
}

func hasOrder(relay store.Relay, serial uint64) bool {
	return slices.ContainsFunc(relay.Orders, func(o heartbeat.Order) bool { return o.Serial == serial })
}

// withPendingDrain keeps new matches off a relay from the moment that it is told to drain.
func withPendingDrain(relay store.Relay) store.Relay {
	draining := slices.ContainsFunc(relay.Orders, func(o heartbeat.Order) bool { return o.Action == heartbeat.Drain })
	if draining && relay.State == heartbeat.Ready {
		relay.State = heartbeat.Draining
	}
	return relay
}

const (
	// confirmInterval is how soon a change is seen that nobody announced.
	confirmInterval = 25 * time.Millisecond
	// confirmTimeout outlasts the refilling of a lost store and then a relay's silence.
	confirmTimeout = rebuildTime + silenceLimit
	// lingerTime outlasts the order that tells a relay of a move, and the time that it then gives its players.
	lingerTime = 5 * time.Second
)

// Why a relay has not confirmed an order.
var (
	errRunOver     = errors.New("the relay has stopped or restarted")
	errRelaySilent = errors.New("the relay is silent")
)

// confirm returns once one run of a relay has obeyed an order, which must be safe to repeat. Until then the order
// exists only in the store, so it is queued again if the store loses it.
func (f *fleet) confirm(ctx context.Context, use *usage, id, run string, order heartbeat.Order) error {
	changed, unsubscribe := f.notices.subscribe(id)
	defer unsubscribe()
	queued, err := f.order(ctx, use, id, run, order)
	for deadline := time.Now().Add(confirmTimeout); err == nil && time.Now().Before(deadline); {
		var relay store.Relay
		if relay, err = f.pollRelay(ctx, id, changed); err != nil {
			break
		}
		switch sameRecord := queued.Exists() && relay.Registration == queued.Registration; {
		case relay.Exists() && (relay.Run != run || relay.State == heartbeat.Stopping):
			return errRunOver
		case sameRecord && !hasOrder(relay, queued.LastOrder) && relay.LastOrder >= queued.LastOrder:
			return nil
		case !alive(time.Now(), relay):
			if rebuilding, err := f.rebuilding(ctx); !rebuilding {
				return cmp.Or(err, errRelaySilent)
			}
		case !sameRecord:
			queued, err = f.order(ctx, use, id, run, order)
		}
	}
	return cmp.Or(err, errRelaySilent)
}

// confirmInMatch is confirm for a match's relay. Players stay on a drained one until they are ready to change relays
// together, so just after a move that one must obey too.
func (f *fleet) confirmInMatch(ctx context.Context, use *usage, match store.Match, order heartbeat.Order) error {
	if left := match.Left; left.Run != "" && time.Since(time.UnixMicro(int64(match.Generation))) < lingerTime {
		old, err := f.store.Relay(ctx, left.RelayID)
		if old.Run == left.Run && old.State == heartbeat.Drained && alive(time.Now(), old) && !old.Unreachable {
			there := order
			there.Match.Generation = left.Generation
			if err = f.confirm(ctx, use, left.RelayID, left.Run, there); errors.Is(err, pipe.ErrUnsupportedVersion) {
				return reply.TryAgain(api.ErrUnavailable, "the match is still leaving a relay that is too old for this: try again shortly")
			}
		}
		if err != nil && !errors.Is(err, errRunOver) && !errors.Is(err, errRelaySilent) {
			return err
		}
	}
	return f.confirm(ctx, use, match.RelayID, match.Run, order)
}

// pollRelay reads a relay's record when it has changed, or else at the next tick of a clock that all callers share.
func (f *fleet) pollRelay(ctx context.Context, id string, changed wait.Signal) (store.Relay, error) {
	if err := awaitChange(ctx, changed, confirmInterval); err != nil {
		return store.Relay{}, err
	}
	return f.readRelay(ctx, id)
}

// readRelay lets one read serve all who ask at the same time.
func (f *fleet) readRelay(ctx context.Context, id string) (store.Relay, error) {
	relay, err, _ := f.relayReads.Do(id, func() (any, error) { return f.store.Relay(context.WithoutCancel(ctx), id) })
	return relay.(store.Relay), err
}

// confirmRules returns nil once nobody can get round a match's new rules.
func (f *fleet) confirmRules(ctx context.Context, use *usage, match store.Match, rules grant.Rules) error {
	order := heartbeat.Order{Action: heartbeat.Apply, Match: heartbeat.NewMatch(match.Match, 0), Rules: rules}
	outcome := f.confirmInMatch(ctx, use, match, order)
	if !errors.Is(outcome, errRunOver) && !errors.Is(outcome, errRelaySilent) {
		return outcome
	}
	// Players reach another run only through the store, so the rules must still be there.
	switch stored, err := f.store.Match(ctx, match.App, match.Name); {
	case err != nil:
		return err
	case !holds(stored, match.Instance, rules):
		return reply.TryAgain(api.ErrUnavailable, "the store lost the order before a relay took it: try again")
	case errors.Is(outcome, errRunOver):
		return nil
	}
	when := "that relay is heard from"
	if !rules.Ended {
		when += " or the match moves"
	}
	return unconfirmed(match.RelayID, when)
}

func unconfirmed(relayID, when string) error {
	return reply.Refuse(http.StatusAccepted, api.ErrUnconfirmed, "the order is stored, but relay %q is silent: it holds once %s", relayID, when)
}

// confirmEnd is confirmRules for a match that has ended. It records a success, which the relay may not live to repeat.
func (f *fleet) confirmEnd(ctx context.Context, use *usage, match store.Match) error {
	if match.EndConfirmed {
		return nil
	}
	if err := f.confirmRules(ctx, use, match, match.Rules); err != nil {
		return err
	}
	// The end holds even if this fails.
	_, _ = f.store.UpdateMatch(ctx, match.App, match.Name, func(current store.Match) store.Match {
		return withEndConfirmed(current, match.Instance, match.Run)
	})
	return nil
}

// withEndConfirmed returns the zero value unless the record is of that instance on that run, and does not know yet.
func withEndConfirmed(match store.Match, instance, run string) store.Match {
	if match.Instance != instance || match.Run != run || match.EndConfirmed {
		return store.Match{}
	}
	match.EndConfirmed = true
	return match
}

func holds(match store.Match, instance string, rules grant.Rules) bool {
	return slices.Contains(match.Ended, instance) || match.Instance == instance && match.Rules.Merge(rules).Equal(match.Rules)
}

// confirmUnstored is for an order that is kept nowhere but in its relay's queue.
func (f *fleet) confirmUnstored(ctx context.Context, id, run string, order heartbeat.Order) error {
	err := f.confirm(ctx, nil, id, run, order)
	if !errors.Is(err, errRunOver) && !errors.Is(err, errRelaySilent) {
		return err
	}
	// A relay that fell silent with the order in its queue obeys if it comes back.
	relay, err := f.store.Relay(ctx, id)
	queued := slices.ContainsFunc(relay.Orders, func(o heartbeat.Order) bool {
		return o.Action == order.Action && o.Code == order.Code && o.Client == order.Client
	})
	if queued && relay.Run == run && relay.State != heartbeat.Stopping {
		return unconfirmed(id, "that relay is heard from, unless it has restarted")
	}
	return cmp.Or(err, unanswered(id))
}

func unanswered(relayID string) error {
	return reply.TryAgain(api.ErrUnavailable, "relay %q is silent or has restarted: try again", relayID)
}
