package diskstore

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	"github.com/culvert/culvert/broker/internal/journal"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/broker/internal/store/storetest"
	"github.com/culvert/culvert/internal/control/grant"
)

const grace = 10 * time.Minute

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir, grace)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// update makes the match first, if there is none.
func update(t *testing.T, s *Store, name string, change func(*store.Match)) (store.Match, error) {
	return s.UpdateMatch(t.Context(), "app", name, func(m store.Match) store.Match {
		if !m.Exists() {
			m = store.Match{Match: grant.Match{App: "app", Name: name, Instance: "i"}, Expires: time.Now().Add(grace).UTC()}
		}
		change(&m)
		return m
	})
}

func mustUpdate(t *testing.T, s *Store, name string, change func(*store.Match)) store.Match {
	t.Helper()
	match, err := update(t, s, name, change)
	must(t, err)
	return match
}

func issue(m *store.Match) { m.LastGrant++ }

// crash returns a directory with what the store would leave if it were killed now.
func crash(t *testing.T, s *Store) string {
	t.Helper()
	data, err := os.ReadFile(s.file.path)
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
	return dir
}

func find(t *testing.T, s *Store, name string) store.Match {
	t.Helper()
	match, err := s.Match(t.Context(), "app", name)
	must(t, err)
	return match
}

func commits(t *testing.T, s *Store) int {
	t.Helper()
	synctest.Wait()
	tx, err := s.file.db.Begin(false)
	must(t, err)
	defer func() { must(t, tx.Rollback()) }()
	return tx.ID()
}

func TestMeetsTheContract(t *testing.T) {
	for name, check := range storetest.Contract {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { check(t, open(t, t.TempDir())) })
		})
	}
}

func TestWhatWasAnsweredIsOnDisk(t *testing.T) {
	s := open(t, t.TempDir())
	for i, change := range []func(*store.Match){
		issue,
		func(m *store.Match) { m.Generation, m.RelayID, m.Run = 7, "r", "run" },
		func(m *store.Match) { m.Rules.List = []grant.Rule{{Player: "Zoë", Effect: grant.Kick, At: 1 << 52}} },
		func(m *store.Match) { m.Rules, m.Ended = grant.Rules{Ended: true}, []string{"i"} },
	} {
		want := mustUpdate(t, s, "../m", change)
		if got := find(t, open(t, crash(t, s)), "../m"); !reflect.DeepEqual(got, want) {
			t.Errorf("after change %d: got %+v, want %+v", i, got, want)
		}
	}
}

func TestEventsAreOnDiskBeforeTheyAreDelivered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		lease := func(name, id string) {
			_, err := s.UpdateJournal(t.Context(), "app", name, func(journal.Journal) journal.Journal {
				return journal.Journal{
					App: "app", Name: name, Backlog: journal.Backlog{Events: []journal.Event{{ID: id}}},
					LeasedUntil: time.Now().Add(time.Second), Expires: time.Now().Add(time.Hour),
				}
			})
			must(t, err)
		}
		lease("m", "e1")
		if j, err := open(t, crash(t, s)).Journal(t.Context(), "app", "m"); err != nil || len(j.Events) != 1 {
			t.Errorf("a crash left %+v, %v", j, err)
		}
		s.file.db.MaxSize = 1 // a full disk stops no event
		lease("first", strings.Repeat("e", 1<<20))
		lease("second", "e2")
	})
}

func TestAJournalSharesTheNextTicketsCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		record := func(name string) {
			_, err := s.UpdateJournal(t.Context(), "app", name, func(journal.Journal) journal.Journal {
				return journal.Journal{App: "app", Name: name, Expires: time.Now().Add(time.Hour)}
			})
			must(t, err)
			synctest.Wait()
		}
		before := commits(t, s)
		record("shared")
		mustUpdate(t, s, "m", issue)
		record("alone")
		if made := commits(t, s) - before; made != 1 {
			t.Errorf("two journals and a ticket made %d commits", made)
		}
		time.Sleep(journalDelay)
		synctest.Wait()
		if all, err := load(filepath.Join(crash(t, s), fileName)); err != nil || len(all.journals) != 2 {
			t.Errorf("the file holds %v, %v", all.journals, err)
		}
	})
}

func TestChangesDuringACommitShareTheNext(t *testing.T) {
	s := open(t, t.TempDir())
	held, err := s.file.db.Begin(true)
	must(t, err)
	first := held.ID()
	var callers sync.WaitGroup
	for range 100 {
		callers.Go(func() {
			if _, err := update(t, s, "m", issue); err != nil {
				t.Error(err)
			}
		})
	}
	for find(t, s, "m").LastGrant < 100 {
		runtime.Gosched()
	}
	must(t, held.Rollback())
	callers.Wait()
	next, err := s.file.db.Begin(true)
	must(t, err)
	made := next.ID() - first
	must(t, next.Rollback())
	if kept := find(t, open(t, crash(t, s)), "m").LastGrant; made > 2 || kept != 100 {
		t.Errorf("%d commits kept %d of 100 changes", made, kept)
	}
}

func TestASteadyHeartbeatWritesNothingAndItsMatchOutlastsAnyOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		mustUpdate(t, s, "played", issue)
		mustUpdate(t, s, "played", func(m *store.Match) { m.Members = 1 })
		before := commits(t, s)
		for i := range 60 {
			time.Sleep(time.Minute)
			mustUpdate(t, s, "played", func(m *store.Match) { m.Members, m.Expires = 1+i%3, time.Now().Add(grace) })
		}
		if made := commits(t, s) - before; made != 0 {
			t.Errorf("heartbeats made %d commits", made)
		}
		mustUpdate(t, s, "empty", issue)
		mustUpdate(t, s, "booked", func(m *store.Match) { m.Expires = time.Now().Add(2 * time.Hour) })
		dir := crash(t, s)
		time.Sleep(time.Hour)

		s = open(t, dir)
		if played := find(t, s, "played"); played.Members != 0 || time.Until(played.Expires) != grace {
			t.Errorf("the match that had members came back as %+v", played)
		}
		if find(t, s, "empty").Exists() || time.Until(find(t, s, "booked").Expires) != time.Hour {
			t.Error("a match with no members did not keep its own time")
		}
		time.Sleep(grace)
		if find(t, open(t, crash(t, s)), "played").Exists() {
			t.Error("a second restart renewed a match that nobody came back to")
		}
	})
}

func TestTheFileHoldsNoExpiredMatchAndNoRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		for i := range 5 {
			mustUpdate(t, s, strconv.Itoa(i), issue)
		}
		time.Sleep(grace)
		room := mustUpdate(t, s, "live", issue)
		_, err := s.UpdateMatch(t.Context(), grant.RoomApp, "ROOM", func(store.Match) store.Match { return room })
		must(t, errors.Join(err, s.Close()))
		if all, err := load(s.file.path); err != nil || len(all.matches) != 1 {
			t.Errorf("the file holds %v, %v", all, err)
		}
	})
}

func TestNothingUnwrittenIsAnsweredWhileTheDiskIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		mustUpdate(t, s, "other", issue)
		synctest.Wait()
		s.file.db.MaxSize = 1
		end := func(m *store.Match) { m.Rules.Ended, m.Ended = true, []string{strings.Repeat("i", 1<<20)} }
		_, first := update(t, s, "m", end)
		time.Sleep(3 * retryInterval / 2)
		_, again := update(t, s, "m", end)
		_, read := s.Match(t.Context(), "app", "m")
		_, other := update(t, s, "other", issue)
		_, health := s.Age(t.Context())
		for i, err := range []error{first, again, read, other, health} {
			if !errors.Is(err, ErrUnwritable) || !errors.Is(err, store.ErrFull) || !strings.Contains(err.Error(), s.file.path) {
				t.Errorf("call %d: got %v", i, err)
			}
		}
		mustUpdate(t, s, "other", func(m *store.Match) { m.Expires = m.Expires.Add(time.Minute) }) // a renewal

		s.mu.Lock()
		s.file.db.MaxSize = 0
		s.mu.Unlock()
		time.Sleep(retryInterval)
		_, err := s.Age(t.Context())
		must(t, err)
		if again := open(t, crash(t, s)); !find(t, again, "m").Rules.Ended || find(t, again, "other").LastGrant != 1 {
			t.Error("the retry did not write the failed change, and that alone")
		}
	})
}

func TestOneProcessHoldsAPrivateDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	first := open(t, dir)
	if _, err := Open(dir, grace); err == nil || !strings.Contains(err.Error(), "is using "+dir) {
		t.Errorf("a second store got %v", err)
	}
	for _, name := range []string{"", fileName, lockName} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || runtime.GOOS != "windows" && info.Mode()&0o077 != 0 {
			t.Errorf("%q is not private: %v", name, err)
		}
	}
	must(t, first.Close())
	if _, err := update(t, first, "m", issue); !errors.Is(err, errClosed) {
		t.Errorf("a closed store answered with %v", err)
	}
	must(t, os.WriteFile(filepath.Join(dir, fileName+".new"), []byte("left by a killed start"), 0o600))
	open(t, dir)
}

func TestListsOutliveACrashAndCloseTheFileToOlderBuilds(t *testing.T) {
	s := open(t, t.TempDir())
	wantFormat := func(want string) {
		t.Helper()
		must(t, s.file.db.View(func(tx *bbolt.Tx) error {
			if got := string(tx.Bucket(metaBucket).Get(formatKey)); got != want {
				t.Errorf("the format is %s, want %s", got, want)
			}
			return nil
		}))
	}
	mustUpdate(t, s, "m", issue)
	wantFormat("1")
	for _, lists := range []grant.Lists{
		{{Pipe: "p", Listener: "a", Speakers: []string{"b"}, At: 1}}, {{Pipe: "p", Listener: "a", At: 2}}, nil,
	} {
		_, err := s.UpdateHearing(t.Context(), "app", "m", func(m store.Match) store.Match {
			m.Roles, m.Lists, m.Hearing = true, lists, lists.Digest()
			return m
		})
		must(t, err)
		mustUpdate(t, s, "m", issue)
		s = open(t, crash(t, s))
		if got, err := s.Hearing(t.Context(), "app", "m"); err != nil || !reflect.DeepEqual(got.Lists, lists) {
			t.Errorf("got %v, %v; want %v", got.Lists, err, lists)
		}
		wantFormat("2")
	}
}
