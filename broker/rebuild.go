package broker

import (
	"context"
	"time"

	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/util/wait"
)

const (
	// rebuildTime is how long live relays take to fill an empty store with their full reports.
	rebuildTime = 3 * heartbeat.Interval
	// storeCheckInterval is how often a broker shows the store that it is in use.
	storeCheckInterval = 500 * time.Millisecond
)

// untilRebuilt is how long until the store's silence about a match or a relay means that there is none.
func (f *fleet) untilRebuilt(ctx context.Context) (time.Duration, error) {
	age, err := f.store.Age(ctx)
	if err == nil {
		f.intactSince.Store(time.Now().Add(-age).UnixMicro())
	}
	if err != nil || f.soleRelay {
		return 0, err
	}
	return max(rebuildTime-age, 0), nil
}

func (f *fleet) rebuilding(ctx context.Context) (bool, error) {
	remaining, err := f.untilRebuilt(ctx)
	return remaining > 0, err
}

// awaitRebuild holds a request that the store cannot answer yet, which is kinder than making every caller retry.
// It returns errRetry if it had to.
func (f *fleet) awaitRebuild(ctx context.Context) error {
	remaining, err := f.untilRebuilt(ctx)
	if remaining == 0 {
		return err
	}
	if err := wait.Sleep(ctx, remaining); err != nil {
		return err
	}
	return errRetry
}

// unlessRebuilding returns a refusal that rests on something's absence from the store, if that can be trusted.
func (f *fleet) unlessRebuilding(ctx context.Context, refusal error) error {
	if err := f.awaitRebuild(ctx); err != nil {
		return err
	}
	return refusal
}

// watchStore keeps the store's age rising until ctx ends, and logs when the store comes and goes.
func (f *fleet) watchStore(ctx context.Context) {
	for reachable := true; ctx.Err() == nil; {
		_, err := f.untilRebuilt(ctx)
		switch {
		case ctx.Err() != nil || reachable == (err == nil):
		case err != nil:
			f.log.Error("the store cannot be used; traffic is unaffected, but no tickets are issued", "error", err)
		default:
			f.log.Info("store reached")
		}
		reachable = err == nil
		_ = wait.Sleep(ctx, storeCheckInterval) // the loop sees the context end
	}
}
