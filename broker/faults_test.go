package broker

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/heartbeat"
)

// faultyStore can refuse relay writes, and claim to have lost something.
type faultyStore struct {
	store.Store
	refusing bool
	lostAt   time.Time
}

func (s *faultyStore) Age(context.Context) (time.Duration, error) { return time.Since(s.lostAt), nil }

func (s *faultyStore) UpdateRelay(ctx context.Context, id string, change func(store.Relay) store.Relay) (store.Relay, error) {
	if s.refusing {
		return store.Relay{}, errors.New("refused")
	}
	return s.Store.UpdateRelay(ctx, id, change)
}

func withFaultyStore(t *testing.T, test func(harness, *faultyStore)) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, testConfig(t))
		faulty := &faultyStore{Store: h.broker.fleet.store, lostAt: time.Now()}
		h.broker.fleet.store = faulty
		test(h, faulty)
	})
}

func TestLosingPartOfTheStoreAsksForOneFullReport(t *testing.T) {
	withFaultyStore(t, func(h harness, faulty *faultyStore) {
		beat := func() string {
			time.Sleep(heartbeat.Interval)
			_, _ = h.broker.fleet.untilRebuilt(h.Context()) // the pulse, which cannot fail here
			return h.beat(report("a", "1", "eu")).Registration
		}
		first, second := beat(), beat()
		time.Sleep(time.Millisecond)
		faulty.lostAt = time.Now()
		if third, fourth := beat(), beat(); first != second || second == third || third != fourth {
			h.Fatalf("the registrations were %s, %s, %s and %s", first, second, third, fourth)
		}
	})
}

func TestRepeatedEndReachesTheRelay(t *testing.T) {
	withFaultyStore(t, func(h harness, faulty *faultyStore) {
		h.beat(report("a", "1", "eu"))
		h.join("m", "")
		end := func() error { return h.client.Do(h.Context(), "DELETE", "/v1/matches/m", "chess-key", nil, nil) }
		faulty.refusing = true
		first := end()
		faulty.refusing = false
		second, orders := end(), h.beat(report("a", "1", "eu")).Orders
		if !errors.Is(first, api.ErrUnavailable) || second != nil ||
			!slices.ContainsFunc(orders, func(o heartbeat.Order) bool { return o.Rules.Ended }) {
			h.Fatalf("got %v, then %v and the orders %v", first, second, orders)
		}
	})
}
