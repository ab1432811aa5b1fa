package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	mathrand "math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/grant"
	"github.com/culvert/culvert/internal/heartbeat"
	"github.com/culvert/culvert/internal/reply"
)

const (
	// forgetAfter is how long a match is kept with no member and no live token, and a relay with no heartbeat.
	forgetAfter = 10 * time.Minute
	// rebuildTime is how long live relays take to fill an empty store with their full reports.
	rebuildTime = 3 * heartbeat.Interval
	// maxAttempts allows for a wait for the rebuild and several lost races. One lost race is the usual worst.
	maxAttempts = 8
)

// errRetry says that what a decision rested on has changed.
var errRetry = errors.New("the match's placement keeps changing")

// fleet decides where matches are. A match moves when someone next needs a ticket for it, so the death of a
// relay costs no sweep.
type fleet struct {
	store store.Store
	log   *slog.Logger
	// rebuilt is when the store's silence about a match starts to mean that there is none.
	rebuilt time.Time
}

// wish is what a ticket needs of a match.
type wish struct {
	app, name string
	region    string
	// instance is set for a renewal, which neither makes a match nor starts a grant.
	instance string
	seat     uint64
	ttl      time.Duration
}

// locate returns a match and its live relay, placing or moving it if need be, and keeps it for the token's life.
func (f *fleet) locate(ctx context.Context, w wish) (match store.Match, relay api.Relay, err error) {
	for range maxAttempts {
		if match, relay, err = f.tryLocate(ctx, w); !errors.Is(err, errRetry) {
			break
		}
	}
	return match, relay, err
}

func (f *fleet) tryLocate(ctx context.Context, w wish) (store.Match, api.Relay, error) {
	now := time.Now()
	seen, err := f.store.Match(ctx, w.app, w.name)
	if err != nil {
		return store.Match{}, api.Relay{}, err
	}
	relay, err := f.decide(ctx, now, w, seen)
	if err != nil {
		if now.Before(f.rebuilt) {
			err = f.awaitRebuild(ctx)
		}
		return store.Match{}, api.Relay{}, err
	}
	placed := seen.Match
	if !seen.Exists() {
		placed = grant.Match{App: w.app, Name: w.name, Instance: rand.Text()}
	}
	if relay.Run != seen.Run {
		placed.Generation = rise(now, seen.Generation)
	}
	match, err := f.store.UpdateMatch(ctx, w.app, w.name, func(current store.Match) store.Match {
		if current.Match != seen.Match {
			return store.Match{} // another request placed it first
		}
		current.Match, current.RelayID, current.Run, current.Region = placed, relay.ID, relay.Run, relay.Region
		if w.instance == "" {
			current.LastGrant = rise(now, current.LastGrant)
		}
		return keepUntil(current, now.Add(w.ttl+forgetAfter))
	})
	switch {
	case err != nil:
		return store.Match{}, api.Relay{}, err
	case !match.Exists():
		return store.Match{}, api.Relay{}, errRetry
	case seen.Exists() && relay.Run != seen.Run:
		f.log.Info("match moved", "app", w.app, "match", w.name, "from", seen.RelayID, "to", relay.ID)
	}
	return match, relay.Relay, nil
}

// decide returns the relay that a match should be on.
func (f *fleet) decide(ctx context.Context, now time.Time, w wish, match store.Match) (store.Relay, error) {
	if w.instance != "" && w.instance != match.Instance {
		return store.Relay{}, reply.Refuse(http.StatusNotFound, api.ErrUnknownMatch,
			"match %q is over, or was lost in a restart: ask the game server for a new ticket", w.name)
	}
	if w.app == grant.RoomApp {
		return f.roomRelay(ctx, now, match, w.seat)
	}
	if err := f.checkRegion(ctx, w.region); err != nil {
		return store.Relay{}, err
	}
	regions := []string{w.region}
	if match.Exists() {
		relay, err := f.store.Relay(ctx, match.RelayID)
		if err != nil || relay.Run == match.Run && alive(now, relay) {
			return relay, err
		}
		regions = []string{match.Region, ""} // a far relay is better than none
	}
	if now.Before(f.rebuilt) {
		return store.Relay{}, errRetry // a relay that has yet to report may hold the match
	}
	for _, region := range regions {
		candidates, err := f.store.Candidates(ctx, region, sampleSize)
		if err != nil {
			return store.Relay{}, err
		}
		if relay, ok := choose(now, candidates, mathrand.Uint64()); ok {
			return relay, nil
		}
	}
	if w.region != "" && !match.Exists() {
		return store.Relay{}, reply.TryAgain(api.ErrNoRelay,
			"no relay is running in region %q: start one, or ask for another region", w.region)
	}
	return store.Relay{}, reply.TryAgain(api.ErrNoRelay,
		"no relay is running: start one with culvert relay, giving it this broker's URL and relay secret")
}

func (f *fleet) checkRegion(ctx context.Context, region string) error {
	if region == "" {
		return nil
	}
	known, err := f.store.Regions(ctx)
	// With no relay at all, that is the fault to report.
	if err != nil || len(known) == 0 || slices.Contains(known, region) {
		return err
	}
	return reply.Refuse(http.StatusBadRequest, api.ErrUnknownRegion,
		"region %q has no relay: use one of %q, or leave region out", region, known)
}

// awaitRebuild holds a request that the store cannot answer yet, which is kinder than making every caller retry.
func (f *fleet) awaitRebuild(ctx context.Context) error {
	select {
	case <-time.After(time.Until(f.rebuilt)):
		return errRetry
	case <-ctx.Done():
		return ctx.Err()
	}
}

func keepUntil(match store.Match, expires time.Time) store.Match {
	if expires.After(match.Expires) {
		match.Expires = expires
	}
	return match
}
