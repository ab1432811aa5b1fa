package redisstore

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/test/redistest"
)

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// expectAgeToRestart lets a store grow old, and checks that after a fault it is no older than the fault.
func expectAgeToRestart(t *testing.T, s store.Store, fault func()) {
	t.Helper()
	var age time.Duration
	ask := func() bool {
		var err error
		age, err = s.Age(t.Context())
		return err == nil
	}
	eventually(t, "the store to age", func() bool { return ask() && age > 100*time.Millisecond })
	began := time.Now()
	fault()
	eventually(t, "the store to answer", ask)
	if since := time.Since(began); age > since+time.Millisecond {
		t.Errorf("the age is %v, %v after the fault", age, since)
	}
}

func TestAgeRestarts(t *testing.T) {
	for name, fault := range map[string]func(*redistest.Server, store.Store){
		"after a flush":   func(server *redistest.Server, _ store.Store) { server.Flush() },
		"after a silence": func(*redistest.Server, store.Store) { time.Sleep(maxSilence + 100*time.Millisecond) },
		"after a restart from disk": func(server *redistest.Server, _ store.Store) {
			must(server.Client().Save(context.Background()).Result())
			server.Restart()
		},
		"after a failed call": func(server *redistest.Server, s store.Store) {
			defer server.Freeze()()
			for err := error(nil); err == nil; {
				_, err = s.Regions(context.Background())
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t, redistest.Options{})
			s := openAsBroker(t, server.URL())
			expectAgeToRestart(t, s, func() { fault(server, s) })
		})
	}
}

func TestBrokersShareOneAgeWhichACancelledCallLeavesAlone(t *testing.T) {
	url := redistest.Start(t, redistest.Options{}).URL()
	first, second := open(t, url), open(t, url)
	eventually(t, "the store to age", func() bool { return must(first.Age(t.Context())) > 50*time.Millisecond })
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := second.UpdateMatch(cancelled, "app", "m", countUp); err == nil {
		t.Error("a cancelled update succeeded")
	}
	if age := must(second.Age(t.Context())); age < 50*time.Millisecond {
		t.Errorf("the second broker sees an age of %v", age)
	}
}

func TestAgeRestartsWhenAnyShardIsFlushed(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, redistest.Options{})
	s := open(t, cluster.URL())
	for _, master := range cluster.Masters {
		expectAgeToRestart(t, s, master.Flush)
	}
}

func TestTheStoreFollowsASentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t, secured)
	s := open(t, sentinel.URL())
	must(s.UpdateMatch(t.Context(), "app", "m", countUp))
	expectAgeToRestart(t, s, sentinel.Failover)
	must(s.UpdateMatch(t.Context(), "app", "m", countUp))
	expectCount(t, open(t, sentinel.URL()), 2)
}

func TestTheStoreOpensBeforeRedisIsUp(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	server.Stop()
	s := openAsBroker(t, server.URL())
	expectCallsToFail(t, s)
	server.Restart()
	expectRecovery(t, s)
}

func TestCallsFailWhileRedisIsFrozen(t *testing.T) {
	for form, start := range deployments {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			url, masters := start(t, redistest.Options{})
			used, unused := openAsBroker(t, url), openAsBroker(t, url)
			expectRecovery(t, used)
			var thaws []func()
			for _, master := range masters {
				thaws = append(thaws, master.Freeze())
			}
			expectCallsToFail(t, used)
			expectCallsToFail(t, unused)
			for _, thaw := range thaws {
				thaw()
			}
			expectRecovery(t, used)
			expectRecovery(t, unused)
		})
	}
}

// expectCallsToFail allows for a slow machine, but not for writers that time out one after another.
func expectCallsToFail(t *testing.T, s store.Store) {
	t.Helper()
	began := time.Now()
	var callers sync.WaitGroup
	for range 2 * poolSize {
		for name, call := range map[string]func() error{
			"Age":         func() error { _, err := s.Age(t.Context()); return err },
			"Candidates":  func() error { _, err := s.Candidates(t.Context(), "", 1); return err },
			"UpdateMatch": func() error { _, err := s.UpdateMatch(t.Context(), "app", "m", countUp); return err },
		} {
			callers.Go(func() {
				if call() == nil {
					t.Errorf("%s succeeded", name)
				}
			})
		}
	}
	callers.Wait()
	took := time.Since(began)
	if t.Logf("the calls took %v to fail", took); took > patience/2 {
		t.Fail()
	}
}

func expectRecovery(t *testing.T, s store.Store) {
	t.Helper()
	eventually(t, "a write to succeed", func() bool {
		_, err := s.UpdateMatch(t.Context(), "app", "m", countUp)
		return err == nil
	})
}
