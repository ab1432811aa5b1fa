package storetest

import (
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/internal/journal"
	"github.com/culvert/culvert/broker/internal/store"
)

func journalsFallDue(t *testing.T, s store.Store) {
	put := func(app, name string, dueIn time.Duration, events int) {
		t.Helper()
		j := journal.Journal{App: app, Name: name, RetryAt: time.Now().Add(dueIn), Expires: time.Now().Add(long)}
		j.Queue(make([]journal.Event, events))
		if _, err := s.UpdateJournal(t.Context(), app, name, func(journal.Journal) journal.Journal { return j }); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(limit, wantWaiting int, want ...string) {
		t.Helper()
		if got, waiting, err := s.DueJournals(t.Context(), "chess", limit); err != nil || waiting != wantWaiting || !slices.Equal(got, want) {
			t.Fatalf("got %q with %d waiting (%v), want %q with %d", got, waiting, err, want, wantWaiting)
		}
	}
	expect(9, 0)
	put("chess", "a:b", -time.Second, 1)
	put("chess", "first", -time.Minute, 2)
	put("chess", "later", long, 1)
	put("golf", "other", -time.Minute, 1)
	putMatch(t, s, "chess", "first", long)
	expect(9, 3, "first", "a:b")
	expect(1, 3, "first")
	put("chess", "first", 0, 0)
	expect(9, 2, "a:b")
	if j, err := s.Journal(t.Context(), "chess", "later"); err != nil || len(j.Events) != 1 {
		t.Fatalf("got %+v, %v", j, err)
	}
}
