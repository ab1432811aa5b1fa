package broker

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/journal"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/reply"
)

const (
	// A match keeps at most maxMatchEvents undelivered, and no more than an equal share of maxAppEvents.
	maxMatchEvents, maxAppEvents = 10_000, 200_000
	// recordTimeout keeps a slow store from costing a relay its heartbeat.
	recordTimeout = heartbeat.Interval
)

// changeJournal applies a change, unless it reports that there is none, and sends the events that it makes on their way.
func (b *Broker) changeJournal(ctx context.Context, app, name string, change func(*journal.Journal) bool) (journal.Journal, error) {
	return b.settleJournal(ctx, app, name, "", change)
}

// settleJournal is changeJournal that also removes the events up to the one with an id, if that is still there.
func (b *Broker) settleJournal(ctx context.Context, app, name, through string, change func(*journal.Journal) bool) (journal.Journal, error) {
	_, wanted := b.keys.Load().webhooks[app]
	room := min(maxMatchEvents, maxAppEvents/max(b.webhooks.waitingOf(app), 1))
	var made []journal.Event
	var dropped, unreadable int
	written, err := b.fleet.store.UpdateJournal(ctx, app, name, func(current journal.Journal) journal.Journal {
		next := current.Clone()
		if made, dropped, unreadable = nil, 0, 0; !change(&next) {
			return journal.Journal{}
		}
		settled := slices.IndexFunc(next.Events, func(e journal.Event) bool { return e.ID == through }) + 1
		if made, next.Made = next.Made, nil; wanted {
			next.Queue(made)
		}
		dropped = max(next.Waiting()-settled-room, 0)
		unreadable = next.Remove(settled + dropped)
		next.Tidy(time.Now())
		return next
	})
	if err != nil {
		return written, err
	}
	b.webhooks.drop(app, dropBacklog, dropped)
	b.webhooks.drop(app, dropUnreadable, unreadable)
	for _, event := range made {
		if event.Body.ID = event.ID; b.onEvent != nil {
			b.onEvent(event.Body)
		}
	}
	if wanted && len(made) > 0 {
		b.webhooks.news.raise(app)
	}
	return written, nil
}

// recordActivity returns the serial up to which the relay may forget its log. After a failure it sends the entries again.
func (b *Broker) recordActivity(ctx context.Context, relay api.Relay, activity heartbeat.Activity) (recorded uint64) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	byName := map[string][]heartbeat.MatchActivity{}
	for _, part := range activity.Matches {
		if key := store.SortKey(part.Match.App, part.Match.Name); part.Match.Name != "" {
			byName[key] = append(byName[key], part)
		}
	}
	var updates errgroup.Group
	updates.SetLimit(concurrentUpdates)
	for _, parts := range byName {
		updates.Go(func() error { return b.recordMatch(ctx, relay, activity.Hold, parts) })
	}
	if err := updates.Wait(); err != nil {
		b.log.Debug("a relay's events were not recorded, and will come again", "relay", relay.ID, "error", err)
		return 0
	}
	return activity.Through
}

func (b *Broker) recordMatch(ctx context.Context, relay api.Relay, hold time.Duration, parts []heartbeat.MatchActivity) error {
	match := parts[0].Match
	_, err := b.changeJournal(ctx, match.App, match.Name, func(j *journal.Journal) (changed bool) {
		for _, part := range parts {
			from := journal.Placement{Match: part.Match, RelayID: relay.ID, Run: relay.Run, Region: relay.Region}
			changed = j.Record(time.Now(), from, hold, part.Entries) || changed
		}
		return changed
	})
	if err != nil && !errors.Is(err, store.ErrFull) {
		return err
	}
	for _, part := range parts {
		if err != nil { // or one match would hold up all the others of its relay
			b.webhooks.drop(match.App, dropStoreFull, len(part.Entries))
		}
		for _, entry := range part.Entries {
			if entry.Kind == grant.Counted {
				// Without this, a request for usage only waits longer.
				_ = b.fleet.store.PutSnapshot(ctx, heartbeat.Snapshot{Instance: countedKey(part.Match.Instance), Serial: entry.Order})
				b.fleet.announce(ctx, relay.ID)
			}
		}
	}
	return nil
}

// countedKey stands in for an instance in the snapshot that says its counts are in its journal.
func countedKey(instance string) string { return "counted:" + instance }

// noteEnd has a match's end told promptly even if its relay is gone. If it fails, the journal's next check does that.
func (b *Broker) noteEnd(ctx context.Context, match store.Match, message string) {
	if match.App != grant.RoomApp {
		at := journal.Placement{Match: match.Match, RelayID: match.RelayID, Run: match.Run, Region: match.Region}
		_, _ = b.changeJournal(ctx, match.App, match.Name, func(j *journal.Journal) bool { return j.End(time.Now(), at, message) })
	}
}

// journalFacts reads what the instances that are due need for their check.
func (f *fleet) journalFacts(ctx context.Context, j journal.Journal) (facts []journal.Facts, _ error) {
	for _, in := range j.Instances {
		if in.Ended || time.Now().Before(in.CheckAt) {
			continue
		}
		match, matchErr := f.store.Match(ctx, j.App, j.Name)
		relay, relayErr := f.store.Relay(ctx, in.RelayID)
		if err := cmp.Or(matchErr, relayErr, f.awaitRebuild(ctx)); err != nil {
			return nil, err
		}
		known := journal.Facts{Instance: in.ID, Run: in.Run, Reporting: logsActivity(relay, in.Run)}
		if known.Rules = rulesOf(match, in.ID); match.Instance == in.ID && running(match) {
			known.Expires = match.Expires
		}
		facts = append(facts, known)
	}
	return facts, nil
}

// rulesOf returns what a name's record knows of one instance's rules.
func rulesOf(match store.Match, instance string) (rules grant.Rules) {
	if match.Instance == instance {
		rules = match.Rules
	}
	return rules.Merge(grant.Rules{Ended: slices.Contains(match.Ended, instance)})
}

func logsActivity(relay store.Relay, run string) bool {
	return relay.Run == run && alive(time.Now(), relay) && relay.Version >= heartbeat.ActivityVersion
}

// matchUsage first has the relay report its counts, behind any entries that have yet to come.
func (b *Broker) matchUsage(r *http.Request, use *usage) (any, error) {
	ctx, app := r.Context(), use.account.app
	name, err := checkedName(r, "match")
	if err := cmp.Or(err, use.addRequests(lookupRequests-1)); err != nil {
		return nil, err
	}
	match, err := b.fleet.store.Match(ctx, app, name)
	if err == nil && !match.Exists() && errors.Is(b.fleet.awaitRebuild(ctx), errRetry) {
		match, err = b.fleet.store.Match(ctx, app, name)
	}
	if err == nil && match.Exists() {
		err = b.fleet.awaitCounts(ctx, use, match)
	}
	if err != nil {
		return nil, err
	}
	j, err := b.fleet.store.Journal(ctx, app, name)
	if err != nil {
		return nil, err
	}
	answer, known := j.Usage(match.Instance)
	if !known && !running(match) { // every end makes a journal, so an empty answer would pass off lost totals as none
		return nil, reply.Refuse(http.StatusNotFound, api.ErrUnknownMatch,
			"this app has no usage for a match %q: it was never played, ended over an hour ago, or was lost with the store", name)
	}
	answer.Match, answer.Ended = name, answer.Ended || !running(match)
	return answer, use.addRequests(len(answer.Players) / rulesPerRequest)
}

func (f *fleet) awaitCounts(ctx context.Context, use *usage, match store.Match) error {
	relay, err := f.store.Relay(ctx, match.RelayID)
	if err != nil || !logsActivity(relay, match.Run) {
		return err
	}
	serial, err := f.orderFor(ctx, use, match, heartbeat.Order{Action: heartbeat.Count})
	if err == nil {
		_, err = f.awaitSnapshot(ctx, match.RelayID, countedKey(match.Instance), serial)
	}
	return err
}
