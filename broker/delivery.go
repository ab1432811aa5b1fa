package broker

import (
	"context"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/internal/journal"
	"github.com/culvert/culvert/internal/util/backoff"
	"github.com/culvert/culvert/internal/util/wait"
)

const (
	// concurrentMatches is how many of one app's matches a broker delivers for at a time.
	concurrentMatches = 32
	// journalInterval is how soon a broker finds work that it did not make itself.
	journalInterval = time.Second
	// A broker starts posts for turnTime, and its lease outlasts the last of them.
	turnTime  = 2 * time.Second
	leaseTime = turnTime + webhookTimeout + rebuildTime
)

var webhookBackoff = backoff.Exponential{First: time.Second, Max: time.Minute}

// serveJournals gives each app workers of its own, so that one app's endpoint delays no other's.
func (b *Broker) serveJournals(ctx context.Context) {
	var apps sync.WaitGroup
	defer b.webhooks.close()
	defer apps.Wait()
	for served := map[string]bool{}; ctx.Err() == nil; {
		for app := range b.keys.Load().webhookKeys {
			if !served[app] {
				served[app] = true
				apps.Go(func() { b.serveAppJournals(ctx, app) })
			}
		}
		_ = wait.Sleep(ctx, journalInterval) // the loop sees the context end
	}
}

func (b *Broker) serveAppJournals(ctx context.Context, app string) {
	news, unsubscribe := b.webhooks.news.subscribe(app)
	defer unsubscribe()
	var workers sync.WaitGroup
	defer workers.Wait()
	busy, finished := map[string]bool{}, make(chan string, concurrentMatches)
	for ; ctx.Err() == nil; _ = awaitChange(ctx, news, journalInterval) {
		for len(finished) > 0 {
			delete(busy, <-finished)
		}
		names, waiting, err := b.fleet.store.DueJournals(ctx, app, concurrentMatches)
		if err != nil {
			continue // watchStore logs it
		}
		b.webhooks.setWaiting(app, waiting)
		for _, name := range names {
			if !busy[name] && len(busy) < concurrentMatches {
				busy[name] = true
				workers.Go(func() {
					worked := b.serveJournal(ctx, app, name)
					if finished <- name; worked {
						news.Raise()
					}
				})
			}
		}
	}
}

// serveJournal takes a turn at a match's checks and events, unless another broker has it.
func (b *Broker) serveJournal(ctx context.Context, app, name string) (worked bool) {
	began := time.Now()
	j, err := b.changeJournal(ctx, app, name, func(j *journal.Journal) bool {
		due := j.Due()
		j.LeasedUntil = began.Add(leaseTime)
		return !due.IsZero() && !time.Now().Before(due)
	})
	if err != nil || !j.Exists() {
		return false
	}
	facts, err := b.fleet.journalFacts(ctx, j)
	done, failed := b.deliverEvents(ctx, j, began.Add(turnTime))

	// A broker that is stopping still says how far it got, or those events would be repeated.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	var last string
	if done > 0 {
		last = j.Events[done-1].ID
	}
	_, finishErr := b.settleJournal(ctx, app, name, last, func(next *journal.Journal) bool {
		for _, known := range facts {
			next.Check(time.Now(), known)
		}
		if done > 0 {
			next.Failures, next.RetryAt = 0, time.Time{}
		}
		if failed {
			next.RetryAt = time.Now().Add(webhookBackoff.Jittered(next.Failures))
			next.Failures++
		}
		if next.LeasedUntil.Equal(j.LeasedUntil) {
			next.LeasedUntil = time.Time{}
		}
		return next.Exists()
	})
	return err == nil && finishErr == nil
}

// deliverEvents returns how many of the first events need no more tries, and whether the next one failed.
func (b *Broker) deliverEvents(ctx context.Context, j journal.Journal, until time.Time) (done int, failed bool) {
	for ; done < len(j.Events) && !time.Now().Before(j.RetryAt) && time.Now().Before(until); done++ {
		switch event := j.Events[done]; {
		case b.webhooks.deliver(ctx, b.keys.Load(), event):
		case ctx.Err() != nil:
			return done, false
		default:
			stale := 0
			for done+stale < len(j.Events) && time.Since(j.Events[done+stale].Body.Timestamp) > journal.Lifetime {
				stale++
			}
			b.webhooks.drop(j.App, dropTooOld, stale)
			return done + stale, true
		}
	}
	return done, false
}
