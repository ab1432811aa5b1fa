// Package storetest is the contract that every [store.Store] must meet. It lets records expire by sleeping, so
// run it under synctest unless the store has a clock of its own.
package storetest

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

// Contract holds the cases by name. Each needs an empty store.
var Contract = map[string]func(*testing.T, store.Store){
	"apps are kept apart":             appsAreKeptApart,
	"match updates are atomic":        matchUpdatesAreAtomic,
	"a zero result writes nothing":    zeroWritesNothing,
	"records expire":                  recordsExpire,
	"candidates follow their relays":  candidatesFollowRelays,
	"age grows with time":             ageGrows,
	"relays are paged by id":          relaysArePaged,
	"the highest snapshot is kept":    highestSnapshotIsKept,
	"a room is kept until it expires": roomIsKeptUntilItExpires,
	"listings follow their rooms":     listingsFollowRooms,
	"pages of rooms are full":         pagesOfRoomsAreFull,
	"spare codes are not in use":      spareCodesAreNotInUse,
	"occupied matches are paged":      occupiedMatchesArePaged,
	"only occupied matches are paged": onlyOccupiedMatchesArePaged,
	"lists stay with their match":     listsStayWithTheirMatch,
	"journals fall due":               journalsFallDue,
	"every listener hears":            everyListenerHears,
}

const short, long = 200 * time.Millisecond, time.Hour

func putMatch(t *testing.T, s store.Store, app, name string, life time.Duration) {
	t.Helper()
	match := store.Match{Match: grant.Match{App: app, Name: name, Instance: app}, Expires: time.Now().Add(life)}
	if _, err := s.UpdateMatch(t.Context(), app, name, func(store.Match) store.Match { return match }); err != nil {
		t.Fatal(err)
	}
}

func putRelay(t *testing.T, s store.Store, id, region string, state heartbeat.State, life time.Duration) {
	t.Helper()
	time.Sleep(time.Millisecond)
	relay := store.Relay{
		Relay: api.Relay{ID: id, Run: "run", Region: region},
		State: state, Heard: time.Now(), Expires: time.Now().Add(life),
	}
	if _, err := s.UpdateRelay(t.Context(), id, func(store.Relay) store.Relay { return relay }); err != nil {
		t.Fatal(err)
	}
}

func expect[T any](t *testing.T, got T, err error, want T) {
	t.Helper()
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func expectCandidates(t *testing.T, s store.Store, region string, limit int, want ...string) {
	t.Helper()
	relays, err := s.Candidates(t.Context(), region, limit)
	if err != nil || !slices.EqualFunc(relays, want, func(r store.Relay, id string) bool { return r.ID == id }) {
		t.Errorf("candidates in %q: got %v, %v; want %v", region, relays, err, want)
	}
}

func appsAreKeptApart(t *testing.T, s store.Store) {
	pairs := [][2]string{{"a", "b:c"}, {"a:b", "c"}, {"{a}", "c"}}
	for _, pair := range pairs {
		putMatch(t, s, pair[0], pair[1], long)
	}
	for _, pair := range pairs {
		match, err := s.Match(t.Context(), pair[0], pair[1])
		expect(t, match.Instance, err, pair[0])
	}
}

func matchUpdatesAreAtomic(t *testing.T, s store.Store) {
	putMatch(t, s, "app", "m", long)
	var racers sync.WaitGroup
	for range 100 {
		racers.Go(func() {
			match, err := s.UpdateMatch(t.Context(), "app", "m", func(m store.Match) store.Match {
				m.LastGrant++
				return m
			})
			expect(t, match.Exists(), err, true)
		})
	}
	racers.Wait()
	match, err := s.Match(t.Context(), "app", "m")
	expect(t, match.LastGrant, err, 100)
}

func zeroWritesNothing(t *testing.T, s store.Store) {
	putMatch(t, s, "app", "m", long)
	match, err := s.UpdateMatch(t.Context(), "app", "m", func(store.Match) store.Match { return store.Match{} })
	expect(t, match.Exists(), err, false)
	match, err = s.Match(t.Context(), "app", "m")
	expect(t, match.Exists(), err, true)

	putRelay(t, s, "r", "eu", heartbeat.Ready, long)
	relay, err := s.UpdateRelay(t.Context(), "r", func(store.Relay) store.Relay { return store.Relay{} })
	expect(t, relay.Exists(), err, false)
	expectCandidates(t, s, "eu", 9, "r")
}

func recordsExpire(t *testing.T, s store.Store) {
	putMatch(t, s, "app", "m", short)
	putRelay(t, s, "gone", "eu", heartbeat.Ready, short)
	putRelay(t, s, "kept", "us", heartbeat.Ready, long)
	time.Sleep(2 * short)
	match, err := s.Match(t.Context(), "app", "m")
	expect(t, match.Exists(), err, false)
	relay, err := s.Relay(t.Context(), "gone")
	expect(t, relay.Exists(), err, false)
	regions, err := s.Regions(t.Context())
	expect(t, regions, err, []string{"us"})
	expectCandidates(t, s, "", 9, "kept")
}

func candidatesFollowRelays(t *testing.T, s store.Store) {
	putRelay(t, s, "a", "eu", heartbeat.Ready, long)
	putRelay(t, s, "b", "eu", heartbeat.Ready, long)
	putRelay(t, s, "c", "us", heartbeat.Ready, long)
	putRelay(t, s, "d", "eu", heartbeat.Starting, long)
	putRelay(t, s, "a", "eu", heartbeat.Ready, long)
	expectCandidates(t, s, "eu", 9, "a", "b")
	expectCandidates(t, s, "", 2, "a", "c")

	ordered, err := s.UpdateRelay(t.Context(), "b", func(r store.Relay) store.Relay {
		r.LastOrder++
		return r
	})
	expect(t, ordered.LastOrder, err, 1)
	expectCandidates(t, s, "eu", 9, "a", "b")

	putRelay(t, s, "a", "us", heartbeat.Ready, long)
	putRelay(t, s, "b", "eu", heartbeat.Stopping, long)
	expectCandidates(t, s, "eu", 9)
	expectCandidates(t, s, "us", 9, "a", "c")
}

func ageGrows(t *testing.T, s store.Store) {
	before, err := s.Age(t.Context())
	expect(t, before, err, 0)
	time.Sleep(short / 10)
	after, err := s.Age(t.Context())
	expect(t, after >= short/20, err, true)
}

func relaysArePaged(t *testing.T, s store.Store) {
	putRelay(t, s, "d", "us", heartbeat.Draining, long)
	putRelay(t, s, "b", "eu", heartbeat.Ready, short)
	putRelay(t, s, "a", "eu", heartbeat.Ready, long)
	putRelay(t, s, "c", "eu", heartbeat.Starting, long)
	time.Sleep(2 * short)
	for after, want := range map[string][]string{"": {"a", "c"}, "b": {"c", "d"}, "c": {"d"}, "d": nil} {
		relays, err := s.Relays(t.Context(), after, 2)
		if err != nil || !slices.EqualFunc(relays, want, func(r store.Relay, id string) bool { return r.ID == id }) {
			t.Errorf("relays after %q: got %v, %v; want %v", after, relays, err, want)
		}
	}
}

func everyListenerHears(t *testing.T, s store.Store) {
	var listening sync.WaitGroup
	ctx, giveUp := context.WithTimeout(t.Context(), 20*time.Second)
	defer giveUp()
	var heard [2]atomic.Bool
	for i := range heard {
		ctx, stop := context.WithCancel(ctx)
		listening.Go(func() {
			defer stop()
			s.Listen(ctx, func(id string) {
				heard[i].Store(id == "{a}:7772")
				stop()
			})
		})
	}
	// What is announced before a listener is ready is lost.
	for ; ctx.Err() == nil && (!heard[0].Load() || !heard[1].Load()); time.Sleep(time.Millisecond) {
		s.Announce(ctx, "{a}:7772")
	}
	expect(t, ctx.Err() == nil, nil, true)
	listening.Wait()
}

func highestSnapshotIsKept(t *testing.T, s store.Store) {
	snapshot := func(serial uint64) heartbeat.Snapshot {
		return heartbeat.Snapshot{Instance: "i", Serial: serial, Members: []api.MatchMember{{Player: "ann"}}}
	}
	for _, step := range []struct{ put, want uint64 }{{9, 9}, {10, 10}, {2, 10}} {
		if err := s.PutSnapshot(t.Context(), snapshot(step.put)); err != nil {
			t.Fatal(err)
		}
		got, err := s.Snapshot(t.Context(), "i")
		expect(t, got, err, snapshot(step.want))
	}
	got, err := s.Snapshot(t.Context(), "other")
	expect(t, got, err, heartbeat.Snapshot{})
}

func listsStayWithTheirMatch(t *testing.T, s store.Store) {
	putMatch(t, s, "app", "m", long)
	var writers sync.WaitGroup
	for _, listener := range []string{"a", "b", "c"} {
		writers.Go(func() {
			_, err := s.UpdateHearing(t.Context(), "app", "m", func(m store.Match) store.Match {
				m.Lists = m.Lists.Merge(grant.Lists{{Pipe: "p", Listener: listener, Speakers: []string{"x"}, At: 1}})
				m.Hearing = m.Lists.Digest()
				return m
			})
			expect(t, true, err, true)
		})
	}
	writers.Wait()
	match, err := s.UpdateMatch(t.Context(), "app", "m", func(m store.Match) store.Match {
		m.LastGrant = 7
		return m
	})
	expect(t, match.LastGrant, err, 7)
	match, err = s.Hearing(t.Context(), "app", "m")
	expect(t, len(match.Lists), err, 3)
	putMatch(t, s, "app", "m", long)
	match, err = s.Hearing(t.Context(), "app", "m")
	expect(t, len(match.Lists), err, 0)
}
