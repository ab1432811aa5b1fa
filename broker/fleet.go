package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	mathrand "math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/regions"
)

const (
	// forgetAfter is how long a match is kept with no member and no live token, and a relay with no heartbeat.
	forgetAfter = 10 * time.Minute
	// maxAttempts allows for a wait for a rebuild and several lost races. One lost race is the usual worst.
	maxAttempts = 8
	// maxPreferred is how many of a party's best regions a match's record keeps.
	maxPreferred = 8
)

// errRetry says that what a decision rested on has changed.
var errRetry = errors.New("the match's placement keeps changing")

// fleet decides where matches are. A match moves when someone next needs a ticket for it, so the death of a
// relay costs no sweep.
type fleet struct {
	store   store.Store
	log     *slog.Logger
	refused limitflag.Refused
	// soleRelay says that no match can predate this broker, so that there is never a rebuild to wait for.
	soleRelay bool
	// intactSince is when the store last may have lost something, in Unix microseconds.
	intactSince atomic.Int64
	relayReads  singleflight.Group
	notices     notices

	// lifetime ends when the broker stops. It bounds the checks of relays, which outlast the requests that start them.
	lifetime context.Context
	checks   singleflight.Group
	prober   regions.Prober
}

// matchRequest is what a ticket needs of a match.
type matchRequest struct {
	app, name string
	ttl       time.Duration
	// renewing is set for a renewal, which neither makes a match nor starts a grant.
	renewing *grant.Grant
	// lostRun is the run of a relay that the renewing player says it has lost.
	lostRun string
	// roles says that only a relay which enforces them will do.
	roles bool

	// These place a new match. Region is the one asked for by name, and regions lists all that will do.
	region       string
	regions      func() ([]string, error)
	stayInRegion bool
}

// locate returns a match and its live relay, placing or moving it if need be, and keeps it for the token's life.
func (f *fleet) locate(ctx context.Context, use *usage, want matchRequest) (match store.Match, relay api.Relay, err error) {
	for range maxAttempts {
		if match, relay, err = f.tryLocate(ctx, use, want); !errors.Is(err, errRetry) {
			break
		}
	}
	return match, relay, err
}

func (f *fleet) tryLocate(ctx context.Context, use *usage, want matchRequest) (store.Match, api.Relay, error) {
	seen, err := f.store.Match(ctx, want.app, want.name)
	if err != nil {
		return store.Match{}, api.Relay{}, err
	}
	if err := use.addRead(seen); err != nil {
		return store.Match{}, api.Relay{}, err
	}
	want.regions, want.roles = sync.OnceValues(want.regions), want.roles || running(seen) && seen.Roles
	relay, err := f.decide(ctx, use, want, seen)
	if err != nil {
		return store.Match{}, api.Relay{}, err
	}
	if want.roles && lacksRoles(relay) {
		return store.Match{}, api.Relay{}, tooOldForRoles(relay.ID)
	}
	if err := use.addTicket(seen, want.ttl); err != nil {
		return store.Match{}, api.Relay{}, err
	}
	now, placed, preferred := time.Now(), seen.Match, seen.Preferred
	if !running(seen) {
		placed = grant.Match{App: want.app, Name: want.name, Instance: rand.Text(), StayInRegion: want.stayInRegion}
		ranked, _ := want.regions() // the relay was chosen by them, so they have not failed
		preferred = slices.DeleteFunc(slices.Clone(ranked[:min(len(ranked), maxPreferred)]), func(r string) bool { return r == "" })
	}
	if !running(seen) || relay.Run != seen.Run {
		placed.Generation = grant.Rise(now, max(seen.Generation, seen.LastGrant)) // so that it follows every list
	}
	match, err := f.store.UpdateMatch(ctx, want.app, want.name, func(current store.Match) store.Match {
		if current.Match != seen.Match || current.Roles != seen.Roles || !current.Rules.Equal(seen.Rules) {
			return store.Match{} // another request came first
		}
		current = placeOn(current, placed, relay)
		current.Preferred, current.Roles = preferred, want.roles
		if want.renewing == nil {
			current.LastGrant = grant.Rise(now, current.LastGrant)
		}
		return keepUntil(current, now.Add(want.ttl+forgetAfter))
	})
	switch {
	case err != nil:
		return store.Match{}, api.Relay{}, err
	case !match.Exists():
		return store.Match{}, api.Relay{}, errRetry
	case running(seen) && relay.Run != seen.Run:
		if match.Hearing != 0 {
			f.orderLists(ctx, match)
		}
		f.noteMove(ctx, seen, relay.ID)
	}
	return match, relay.Relay, nil
}

// running is false for a match that has ended, whose record stays to turn its players away.
func running(match store.Match) bool { return match.Exists() && !match.Rules.Ended }

// placeOn keeps of an earlier instance only what outlives it.
func placeOn(current store.Match, placed grant.Match, relay store.Relay) store.Match {
	if current.Instance != placed.Instance {
		current = store.Match{LastGrant: current.LastGrant, Ended: current.Ended, Expires: current.Expires}
	}
	if current.Run != relay.Run {
		current.Members = 0 // until that relay reports some
		current.Left = store.Placement{RelayID: current.RelayID, Run: current.Run, Generation: current.Generation}
	}
	current.Match, current.RelayID, current.Run, current.Region = placed, relay.ID, relay.Run, relay.Region
	return current
}

// noteMove tells the relay that a match has left, in case it is still there to hear.
func (f *fleet) noteMove(ctx context.Context, old store.Match, to string) {
	f.log.Info("match moved", "app", old.App, "match", old.Name, "from", old.RelayID, "to", to)
	if _, err := f.orderFor(ctx, nil, old, heartbeat.Order{Action: heartbeat.Move}); err != nil {
		f.log.Warn("a match's old relay will hear of its move only when it next reports it", "error", err)
	}
}

// decide returns the relay that a match should be on.
func (f *fleet) decide(ctx context.Context, use *usage, want matchRequest, match store.Match) (store.Relay, error) {
	if err := f.checkRegion(ctx, want.region); err != nil {
		return store.Relay{}, err
	}
	if want.renewing != nil {
		if err := f.checkGrant(ctx, *want.renewing, match); err != nil {
			return store.Relay{}, err
		}
		if want.app == grant.RoomApp {
			return f.roomRelay(ctx, time.Now(), match, want.renewing.Participant)
		}
	}
	if !running(match) {
		return f.findRelay(ctx, want, match)
	}
	home, err := f.store.Relay(ctx, match.RelayID)
	lost := want.lostRun == match.Run
	if lost && home.Run == match.Run && alive(time.Now(), home) {
		home, err = f.checkLost(ctx, use, home)
	}
	lives := home.Run == match.Run && alive(time.Now(), home)
	if leaves := home.State == heartbeat.Drained || lost && home.Unreachable; err != nil || lives && !leaves {
		return home, err
	}
	relay, err := f.findRelay(ctx, want, match)
	if lives && errors.Is(err, api.ErrNoRelay) {
		return home, nil // a drained or doubtful relay is better than none
	}
	return relay, err
}

// findRelay chooses a relay for a new match, or for one that must move.
func (f *fleet) findRelay(ctx context.Context, want matchRequest, match store.Match) (store.Relay, error) {
	// A relay that has yet to report may hold the match, and one that looks dead may only not have been heard.
	if err := f.awaitRebuild(ctx); err != nil {
		return store.Relay{}, err
	}
	switch {
	case !running(match):
		ranked, err := want.regions()
		if err != nil {
			return store.Relay{}, err
		}
		return f.place(ctx, want.app, want.roles, ranked...)
	case match.StayInRegion:
		return f.place(ctx, "", want.roles, match.Region)
	}
	// A far relay is better than none.
	return f.place(ctx, "", want.roles, slices.Concat([]string{match.Region}, match.Preferred, []string{""})...)
}

// place picks a relay of the first region that has one. The empty name stands for any region.
// The app is empty for a move, as relays take returning players beyond their app's share.
func (f *fleet) place(ctx context.Context, app string, roles bool, regions ...string) (store.Relay, error) {
	var roomForOthers, roomWithoutRoles bool
	for _, region := range regions {
		candidates, err := f.store.Candidates(ctx, region, sampleSize)
		if err != nil {
			return store.Relay{}, err
		}
		now := time.Now()
		if roles {
			roomWithoutRoles = roomWithoutRoles || slices.ContainsFunc(candidates, func(r store.Relay) bool { return fit(now, r) })
			candidates = slices.DeleteFunc(candidates, lacksRoles)
		}
		roomForOthers = roomForOthers || slices.ContainsFunc(candidates, func(r store.Relay) bool { return fit(now, r) })
		candidates = slices.DeleteFunc(candidates, func(r store.Relay) bool { return slices.Contains(r.AtShare, app) })
		if relay, ok := choose(now, candidates, mathrand.Uint64()); ok {
			return relay, nil
		}
	}
	if roomForOthers {
		f.refused.By(limitflag.AppShare)
		return store.Relay{}, reply.TryAgain(api.ErrNoRelay,
			"app %q has its share of each relay that has room: start another, or raise the relays' --%s", app, limitflag.AppShare)
	}
	if roomWithoutRoles {
		return store.Relay{}, reply.TryAgain(api.ErrNoRelay, "the relays that have room are too old to enforce roles or hearing lists: upgrade one")
	}
	if len(regions) > 0 && !slices.Contains(regions, "") {
		return store.Relay{}, reply.TryAgain(api.ErrNoRelay,
			"no relay is running with room to spare in region %q: start one, or ask for another region", regions[0])
	}
	return store.Relay{}, reply.TryAgain(api.ErrNoRelay,
		"no relay is running with room to spare: start one with culvert relay, giving it this broker's URL and relay secret")
}

// checkGrant fails closed: a grant stands only in a match instance that the store knows.
func (f *fleet) checkGrant(ctx context.Context, g grant.Grant, match store.Match) error {
	rules := rulesOf(match, g.Match.Instance)
	if !rules.Ended && g.Match.Instance != match.Instance {
		return f.unlessRebuilding(ctx, reply.Refuse(http.StatusNotFound, api.ErrUnknownMatch,
			"match %q is over, or was lost in a restart: ask the game server for a new ticket", g.Match.Name))
	}
	return gone(rules.Refusal(g))
}

func gone(void *pipe.Error) error {
	if void == nil {
		return nil
	}
	return reply.Refuse(http.StatusGone, void.Reason, "%s", void.Message)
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
	return f.unlessRebuilding(ctx, reply.Refuse(http.StatusBadRequest, api.ErrUnknownRegion,
		"region %q has no relay: use one of %q, or leave region out", region, known))
}

func keepUntil(match store.Match, expires time.Time) store.Match {
	if expires.After(match.Expires) {
		match.Expires = expires
	}
	return match
}
