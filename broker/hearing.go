package broker

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/tokenrequest"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

func (b *Broker) setHearing(r *http.Request, use *usage, match store.Match) (any, error) {
	name, err := pipeInQuery(r)
	if err != nil || name == "" {
		return nil, reply.Invalid("the query must name one valid pipe, and nothing else: write ?pipe=NAME, escaped")
	}
	body, err := reply.ReadBody(r, 0)
	if err != nil {
		return nil, err
	}
	lists, err := tokenrequest.ParseLists(body, name)
	if err != nil {
		return nil, err
	}
	if err := use.addLists(match, lists); err != nil {
		return nil, err
	}
	if match, err = b.fleet.storeLists(r.Context(), match, lists); err != nil {
		return nil, err
	}
	return nil, b.fleet.confirmLists(r.Context(), use, match, lists)
}

// storeLists also gives the lists their At.
func (f *fleet) storeLists(ctx context.Context, seen store.Match, lists grant.Lists) (store.Match, error) {
	if err := f.checkHomeHasRoles(ctx, seen); err != nil {
		return store.Match{}, err
	}
	now := time.Now()
	var refusal error
	match, err := f.store.UpdateHearing(ctx, seen.App, seen.Name, func(match store.Match) store.Match {
		if refusal = changedUnderRoles(seen, match); refusal != nil {
			return store.Match{}
		}
		match.LastGrant = grant.Rise(now, max(match.LastGrant, match.Generation))
		for i := range lists {
			lists[i].At = match.LastGrant
		}
		next := withLists(match, lists)
		if next.HearingSize > max(pipe.MaxHearingSize, match.HearingSize) {
			refusal = reply.Refuse(http.StatusConflict, pipe.ErrLimitReached,
				"a match's hearing lists hold at most %d bytes, and this would make %d: empty some lists", pipe.MaxHearingSize, next.HearingSize)
			return store.Match{}
		}
		return keepUntil(next, now.Add(forgetAfter))
	})
	return match, errors.Join(err, refusal)
}

func withLists(match store.Match, lists grant.Lists) store.Match {
	match.Lists = match.Lists.Merge(lists)
	match.Roles, match.Hearing, match.HearingSize = true, match.Lists.Digest(), match.Lists.Size()
	match.LastGrant = max(match.LastGrant, match.Lists.Latest())
	return match
}

// confirmLists returns nil once nobody can hear by the lists that these replace.
func (f *fleet) confirmLists(ctx context.Context, use *usage, match store.Match, lists grant.Lists) error {
	order := heartbeat.Order{Action: heartbeat.Hear, Match: heartbeat.NewMatch(match.Match, 0), Since: lists.Latest()}
	outcome := f.confirmInMatch(ctx, use, match, order)
	if outcome != nil && !errors.Is(outcome, errRunOver) && !errors.Is(outcome, errRelaySilent) {
		return outcome
	}
	// The order carried what the store had when it was sent, so even a relay's word is not enough.
	switch stored, err := f.store.Hearing(ctx, match.App, match.Name); {
	case err != nil:
		return err
	case slices.Contains(stored.Ended, match.Instance):
		return unknownMatch(match.Name)
	case stored.Instance != match.Instance || slices.ContainsFunc(lists, func(l grant.List) bool { return !stored.Lists.Holds(l) }):
		return reply.TryAgain(api.ErrUnavailable, "the store lost the lists before a relay took them: try again")
	case errors.Is(outcome, errRelaySilent):
		return unconfirmed(match.RelayID, "that relay is heard from or the match moves")
	}
	return nil
}

// orderLists has a match's relay sent all its lists. If that fails, the relay's next report of the match shows it.
func (f *fleet) orderLists(ctx context.Context, match store.Match) {
	if _, err := f.orderFor(ctx, nil, match, heartbeat.Order{Action: heartbeat.Hear}); err != nil {
		f.log.Warn("a relay will get a match's hearing lists only when it next reports that match", "error", err)
	}
}

// reconcileLists is for the record of a match that a relay has just reported, and is rightly on.
func (f *fleet) reconcileLists(ctx context.Context, record store.Match, held heartbeat.Match) error {
	if record.Hearing == held.Hearing {
		return nil
	}
	if len(held.Lists) > 0 && held.Generation == record.Generation {
		merged, err := f.store.UpdateHearing(ctx, record.App, record.Name, func(current store.Match) store.Match {
			if current.Match != record.Match || !running(current) {
				return store.Match{}
			}
			return withLists(current, held.Lists)
		})
		if errors.Is(err, store.ErrFull) {
			return nil // as for rules
		} else if err != nil || !merged.Exists() || merged.Hearing == held.Hearing {
			return err
		}
	}
	f.orderLists(ctx, record)
	return nil
}

// fillOrders returns orders as a relay is to get them. Lists are read only now, so that they never weigh on the relay's
// record. After a full table's worth, the remaining orders wait for the next reply.
func (f *fleet) fillOrders(ctx context.Context, queued []heartbeat.Order) ([]heartbeat.Order, error) {
	orders, size := slices.Clone(queued), 0
	read := map[string]store.Match{} // by instance
	for i, order := range orders {
		if order.Action != heartbeat.Hear {
			continue
		} else if size >= pipe.MaxHearingSize {
			return orders[:i], nil
		}
		match, known := read[order.Match.Instance]
		if !known {
			var err error
			if match, err = f.store.Hearing(ctx, order.Match.App, order.Match.Name); err != nil {
				return nil, err
			}
			read[order.Match.Instance] = match
		}
		if match.Instance == order.Match.Instance {
			orders[i].Lists = match.Lists.Where(func(l grant.List) bool { return l.At >= order.Since })
			size += orders[i].Lists.Size()
		}
	}
	return orders, nil
}
