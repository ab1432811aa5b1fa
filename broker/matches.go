package broker

import (
	"context"
	"errors"
	"net/http"
	"net/url"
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

const (
	// maxEnded is how many ended instances of one name are told apart from forgotten ones.
	maxEnded = 16
	// At the latest, a relay takes an order at its next heartbeat, and answers in one more straight after.
	inspectTimeout  = 2*heartbeat.Interval + heartbeat.Interval/2
	inspectInterval = 50 * time.Millisecond
)

// matchRoute is a route about the caller's own match, as the store had it a moment ago.
type matchRoute func(*http.Request, *usage, store.Match) (any, error)

func (b *Broker) matchRoutes() routeTable {
	return routeTable{
		"/v1/matches/{match}": {
			http.MethodGet: b.withMatch(b.describeMatch), http.MethodDelete: unknownIsDone(b.withMatch(b.endMatch)),
		},
		"/v1/matches/{match}/usage":   {http.MethodGet: b.keyed(b.matchUsage)},
		"/v1/matches/{match}/hearing": {http.MethodPatch: b.withMatch(b.setHearing)},
		"/v1/matches/{match}/players/{player}": {
			http.MethodDelete: unknownIsDone(b.withMatch(b.kick)), http.MethodPatch: b.withMatch(b.permit),
		},
	}
}

func (b *Broker) withMatch(serve matchRoute) route {
	return b.keyed(func(r *http.Request, use *usage) (any, error) { return b.serveMatch(r, use, use.account.app, serve) })
}

func (b *Broker) serveMatch(r *http.Request, use *usage, app string, serve matchRoute) (_ any, err error) {
	name, err := checkedName(r, "match")
	if err != nil {
		return nil, err
	}
	var match store.Match
	for range maxAttempts {
		if match, err = b.fleet.runningMatch(r.Context(), app, name); !errors.Is(err, errRetry) {
			break
		}
	}
	if match.Rules.Ended && r.Method == http.MethodDelete {
		// The call that ended it may have failed before its relay was told.
		return nil, b.fleet.confirmEnd(r.Context(), use, match)
	}
	if err != nil {
		return nil, err
	}
	if err := use.addRead(match); err != nil {
		return nil, err
	}
	return serve(r, use, match)
}

func (f *fleet) runningMatch(ctx context.Context, app, name string) (store.Match, error) {
	match, err := f.store.Match(ctx, app, name)
	if err != nil || running(match) {
		return match, err
	}
	return match, f.unlessRebuilding(ctx, unknownMatch(name))
}

func unknownMatch(name string) error {
	return reply.Refuse(http.StatusNotFound, api.ErrUnknownMatch,
		"this app has no match %q: it has ended, was empty for ten minutes, or never had a ticket", name)
}

// unknownIsDone makes deleting twice harmless.
func unknownIsDone(serve route) route {
	return func(r *http.Request) (any, error) {
		body, err := serve(r)
		if errors.Is(err, api.ErrUnknownMatch) {
			return nil, nil
		}
		return body, err
	}
}

// describeMatch asks the relay, since members and their links change too often to be reported unasked.
func (b *Broker) describeMatch(r *http.Request, use *usage, match store.Match) (any, error) {
	ctx, relay := r.Context(), api.MatchRelay{ID: match.RelayID, Region: match.Region}
	if err := use.addRequests(lookupRequests - 1); err != nil {
		return nil, err
	}
	serial, err := b.fleet.orderFor(ctx, use, match, heartbeat.Order{Action: heartbeat.Inspect})
	if err != nil {
		return nil, err
	}
	snapshot, err := b.fleet.awaitSnapshot(ctx, match.RelayID, match.Instance, serial)
	relay.Answered = snapshot.Serial != 0
	return reply.Match(match.Name, relay, snapshot.Members), err
}

// awaitSnapshot returns the zero value if the relay does not answer the order in time.
func (f *fleet) awaitSnapshot(ctx context.Context, relayID, instance string, serial uint64) (_ heartbeat.Snapshot, err error) {
	changed, unsubscribe := f.notices.subscribe(relayID)
	defer unsubscribe()
	for deadline := time.Now().Add(inspectTimeout); err == nil && serial != 0 && time.Now().Before(deadline); {
		var snapshot heartbeat.Snapshot
		if snapshot, err = f.store.Snapshot(ctx, instance); snapshot.Serial >= serial {
			return snapshot, nil
		}
		err = errors.Join(err, awaitChange(ctx, changed, inspectInterval))
	}
	return heartbeat.Snapshot{}, err
}

func (b *Broker) endMatch(r *http.Request, use *usage, match store.Match) (any, error) {
	_, message, err := withoutReason(r)
	if err != nil {
		return nil, err
	}
	err = b.fleet.applyRules(r.Context(), use, match, grant.Rules{Ended: true, Message: message})
	if err == nil || errors.Is(err, api.ErrUnconfirmed) {
		b.noteEnd(r.Context(), match, message)
	}
	return nil, err
}

// withoutReason returns the request with no reason in its query, and that reason.
func withoutReason(r *http.Request) (_ *http.Request, message string, _ error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil || len(query["reason"]) > 1 {
		return nil, "", reply.Invalid("the query is malformed, or has two reasons: write ?reason=TEXT, escaped")
	}
	message = query.Get("reason")
	if err := api.CheckReason(message); err != nil {
		return nil, "", reply.Invalid("the reason %v", err)
	}
	query.Del("reason")
	r = r.Clone(r.Context())
	r.URL.RawQuery = query.Encode()
	return r, message, nil
}

func (b *Broker) kick(r *http.Request, use *usage, match store.Match) (any, error) {
	r, message, err := withoutReason(r)
	if err != nil {
		return nil, err
	}
	player, name, err := playerAndPipe(r)
	if err != nil {
		return nil, err
	}
	rule := grant.Rule{Player: player, Pipe: name, Effect: grant.Kick, Message: message}
	return nil, b.fleet.applyRules(r.Context(), use, match, grant.Rules{List: []grant.Rule{rule}})
}

func (b *Broker) permit(r *http.Request, use *usage, match store.Match) (any, error) {
	player, name, err := playerAndPipe(r)
	if err != nil {
		return nil, err
	}
	body, err := reply.ReadBody(r, 0)
	if err != nil {
		return nil, err
	}
	rules, err := tokenrequest.ParseChange(body, player, name)
	if err != nil {
		return nil, err
	}
	return nil, b.fleet.applyRules(r.Context(), use, match, grant.Rules{List: rules})
}

func playerAndPipe(r *http.Request) (player, name string, err error) {
	if player, err = checkedName(r, "player"); err == nil {
		name, err = pipeInQuery(r)
	}
	return player, name, err
}

// pipeInQuery is strict, since a misspelt or empty pipe would widen a kick to all of them.
func pipeInQuery(r *http.Request) (string, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil || len(query) > 1 || len(query) == 1 && len(query["pipe"]) != 1 {
		return "", reply.Invalid("the query may hold only pipe, once, and for a kick reason: write ?pipe=NAME, escaped, or nothing for all pipes")
	}
	if err := pipe.CheckName(query.Get("pipe")); len(query) > 0 && err != nil {
		return "", reply.Invalid("the pipe in the query %v", err)
	}
	return query.Get("pipe"), nil
}

// applyRules records new rules, or the match's end, and waits until its relay enforces them.
func (f *fleet) applyRules(ctx context.Context, use *usage, seen store.Match, order grant.Rules) error {
	rules := order.List
	if err := use.addStorage(seen, time.Duration(order.Weight())*usualMatchLife); err != nil {
		return err
	}
	needsRoles := order.ChangeHearing()
	if needsRoles {
		if err := f.checkHomeHasRoles(ctx, seen); err != nil {
			return err
		}
	}
	now := time.Now()
	var news grant.Rules
	var refusal error
	match, err := f.store.UpdateMatch(ctx, seen.App, seen.Name, func(match store.Match) store.Match {
		if refusal = unknownMatch(seen.Name); match.Instance != seen.Instance {
			return store.Match{}
		}
		if refusal = changedUnderRoles(seen, match); needsRoles && refusal != nil {
			return store.Match{}
		}
		match.LastGrant = grant.Rise(now, max(match.LastGrant, match.Rules.Latest()))
		if news, refusal = (grant.Rules{Ended: order.Ended, Message: order.Message}).With(match.LastGrant, rules...); refusal == nil {
			_, refusal = match.Rules.Pruned(now).With(match.LastGrant, rules...)
		}
		if refusal != nil {
			return store.Match{}
		}
		return keepUntil(withRules(now, match, news), now.Add(forgetAfter))
	})
	if limit, ok := errors.AsType[*pipe.Error](refusal); ok {
		refusal = reply.Refuse(http.StatusConflict, limit.Reason, "%s", limit.Message)
	}
	if err != nil || refusal != nil {
		return errors.Join(err, refusal)
	}
	if news.Ended {
		return f.confirmEnd(ctx, use, match)
	}
	return f.confirmRules(ctx, use, match, news)
}

func withRules(now time.Time, match store.Match, rules grant.Rules) store.Match {
	if match.Rules = match.Rules.Merge(rules).Pruned(now); match.Rules.Ended {
		match = withEnded(match, match.Instance)
		match.Lists, match.Hearing, match.HearingSize = nil, 0, 0
	}
	match.Roles = match.Roles || rules.ChangeHearing()
	match.LastGrant = max(match.LastGrant, match.Rules.Latest()) // so that no later ticket falls under a kick
	return match
}

func withEnded(match store.Match, instance string) store.Match {
	if !slices.Contains(match.Ended, instance) {
		match.Ended = slices.Concat(match.Ended[max(len(match.Ended)+1-maxEnded, 0):], []string{instance})
	}
	return match
}
