package broker

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/heartbeat"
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
			_, _ = h.broker.fleet.untilRebuilt(h.Context()) // the store check, which cannot fail here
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

// obeying runs a relay until the call returns, and returns the orders that it took.
func (h harness) obeying(call func() error) (orders []heartbeat.Order, err error) {
	answer := make(chan error)
	go func() { answer <- call() }()
	for relay := report("a", "1", "eu"); ; {
		select {
		case err := <-answer:
			return orders, err
		case <-time.After(heartbeat.Interval):
		}
		for _, order := range h.beat(relay).Orders {
			orders, relay.Obeyed = append(orders, order), order.Serial
		}
	}
}

func TestRepeatedEndReachesTheRelay(t *testing.T) {
	withFaultyStore(t, func(h harness, faulty *faultyStore) {
		h.beat(report("a", "1", "eu"))
		h.join("m", "")
		end := func() error { return h.client.Do(h.Context(), "DELETE", "/v1/matches/m", "chess-key", nil, nil) }
		faulty.refusing = true
		first := end()
		faulty.refusing = false
		orders, second := h.obeying(end)
		if !errors.Is(first, api.ErrUnavailable) || second != nil ||
			!slices.ContainsFunc(orders, func(o heartbeat.Order) bool { return o.Rules.Ended }) {
			h.Fatalf("got %v, then %v and the orders %v", first, second, orders)
		}
	})
}

// flushableStore can be emptied while calls are under way.
type flushableStore struct {
	store.Store
	current   atomic.Pointer[store.Memory]
	flushedAt atomic.Int64
}

func (s *flushableStore) flush() {
	s.current.Store(store.NewMemory())
	s.flushedAt.Store(time.Now().UnixNano())
}

func (s *flushableStore) Age(context.Context) (time.Duration, error) {
	return time.Since(time.Unix(0, s.flushedAt.Load())), nil
}

func (s *flushableStore) Relay(ctx context.Context, id string) (store.Relay, error) {
	return s.current.Load().Relay(ctx, id)
}

func (s *flushableStore) UpdateRelay(ctx context.Context, id string, change func(store.Relay) store.Relay) (store.Relay, error) {
	return s.current.Load().UpdateRelay(ctx, id, change)
}

func (s *flushableStore) Match(ctx context.Context, app, name string) (store.Match, error) {
	return s.current.Load().Match(ctx, app, name)
}

func (s *flushableStore) UpdateMatch(ctx context.Context, app, name string, change func(store.Match) store.Match) (store.Match, error) {
	return s.current.Load().UpdateMatch(ctx, app, name, change)
}

// withFlushSoon empties the store just after the test's first call.
func withFlushSoon(t *testing.T, test func(harness)) {
	synctest.Test(t, func(t *testing.T) {
		config := testConfig(t)
		config.AdminToken = adminToken
		h := newHarness(t, config)
		h.beat(report("a", "1", "eu"))
		h.join("m", "")
		flushable := &flushableStore{Store: h.broker.fleet.store}
		flushable.current.Store(flushable.Store.(*store.Memory))
		h.broker.fleet.store, h.broker.fleet.soleRelay = flushable, false
		time.AfterFunc(heartbeat.Interval/10, flushable.flush)
		test(h)
	})
}

func TestAnOrderOutlivesAFlushOfTheStore(t *testing.T) {
	for _, call := range [][3]string{
		{"DELETE", "/v1/matches/m/players/alice", "chess-key"},
		{"DELETE", "/v1/matches/m", "chess-key"},
		{"POST", "/v1/relays/a/drain", adminToken},
	} {
		withFlushSoon(t, func(h harness) {
			orders, err := h.obeying(func() error { return h.client.Do(h.Context(), call[0], call[1], call[2], nil, nil) })
			if err != nil || len(orders) != 1 {
				h.Errorf("%v: got %v, and the relay the orders %v", call, err, orders)
			}
		})
	}
}

func TestAnOrderLostWithStoreAndRelayIsRefused(t *testing.T) {
	withFlushSoon(t, func(h harness) {
		err := h.client.Do(h.Context(), "DELETE", "/v1/matches/m/players/alice", "chess-key", nil, nil)
		if !errors.Is(err, api.ErrUnavailable) {
			h.Errorf("got %v", err)
		}
	})
}
