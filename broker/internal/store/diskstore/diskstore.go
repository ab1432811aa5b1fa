// Package diskstore is the memory store with a copy of its matches and journals in a file, for a broker that has no Redis.
// Relays and rooms are left out, since they stop with that broker.
package diskstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/internal/journal"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/util/wait"
)

const (
	// retryInterval is how often a write that failed is tried again.
	retryInterval = time.Second
	// journalDelay is how long a journal waits to share a match's commit. A ticket would wait behind one of its own.
	journalDelay = 25 * time.Millisecond
)

// ErrUnwritable is why changes are refused, from a failed write until one succeeds. Such an error is also a
// [store.ErrFull], so it does not cost a relay its heartbeat.
var ErrUnwritable = errors.New("the data directory cannot be written: free space on its disk, or make it writable")

var errClosed = errors.New("the store is closed")

// Store answers a change to a match once it is on disk. Changes made during one commit share the next.
type Store struct {
	*store.Memory
	file    *file
	wake    wait.Signal
	soon    wait.Signal // asks for a commit within journalDelay
	stop    chan struct{}
	stopped chan struct{}
	close   func() error

	mu      sync.Mutex // taken after the memory store's
	next    *batch
	unsaved map[string]*batch // by key, the commit that must end before a match is answered for
	failure error
}

// batch is one commit. It has at most one entry for each match.
type batch struct {
	records
	done chan struct{}
	err  error
}

func newBatch() *batch { return &batch{records: newRecords(), done: make(chan struct{})} }

// Open locks a directory and loads its matches. One that had members is kept for at least grace from now, however
// long the broker was down. The others expire when they would have.
func Open(dir string, grace time.Duration) (*Store, error) {
	s := &Store{
		Memory: store.NewMemory(), wake: wait.NewSignal(), soon: wait.NewSignal(),
		stop: make(chan struct{}), stopped: make(chan struct{}), next: newBatch(), unsaved: map[string]*batch{},
	}
	now := time.Now()
	var err error
	s.file, err = openFile(dir, func(key string, match store.Match) store.Match {
		if match.Occupied() && match.Expires.Before(now.Add(grace)) {
			match.Expires = now.Add(grace)
		}
		if match.Members = 0; !now.Before(match.Expires) {
			return store.Match{}
		}
		app, name := store.SplitSortKey(key)
		// It cannot be full, as the file holds only what such a store held.
		match, _ = s.Memory.UpdateMatch(context.Background(), app, name, func(store.Match) store.Match { return match })
		return match
	}, func(j journal.Journal) journal.Journal {
		if j.LeasedUntil = (time.Time{}); !j.Due().IsZero() && j.Expires.Before(now.Add(grace)) {
			j.Expires = now.Add(grace)
		}
		if !now.Before(j.Expires) {
			return journal.Journal{}
		}
		j, _ = s.Memory.UpdateJournal(context.Background(), j.App, j.Name, func(journal.Journal) journal.Journal { return j })
		return j
	})
	if err != nil {
		return nil, err
	}
	s.OnMatchChange(s.queue)
	s.OnJournalChange(s.queueJournal)
	s.close = sync.OnceValue(func() error {
		close(s.stop)
		<-s.stopped
		return s.file.close()
	})
	go s.write()
	return s, nil
}

// Close writes what is left, and frees the directory for another broker.
func (s *Store) Close() error { return s.close() }

// Age implements [store.Store]. It fails while writes do, which is how the broker's health and log show that.
func (s *Store) Age(ctx context.Context) (time.Duration, error) {
	if err := s.failed(); err != nil {
		return 0, err
	}
	return s.Memory.Age(ctx)
}

// Match implements [store.Store].
func (s *Store) Match(ctx context.Context, app, name string) (store.Match, error) {
	match, err := s.Memory.Match(ctx, app, name)
	if err == nil && match.Rules.Ended { // a repeated end is answered from this read alone
		err = s.awaitSaved(ctx, app, name)
	}
	if err != nil {
		return store.Match{}, err
	}
	return match, nil
}

// UpdateMatch implements [store.Store]. A change whose own commit fails is not undone, and is written later.
func (s *Store) UpdateMatch(ctx context.Context, app, name string, change func(store.Match) store.Match) (store.Match, error) {
	var refusal error
	match, err := s.Memory.UpdateMatch(ctx, app, name, func(current store.Match) store.Match {
		next := change(current)
		if err := s.failed(); err != nil && next.Exists() && mustSave(app, current, next) {
			refusal = err
			return store.Match{}
		}
		return next
	})
	if err != nil || !match.Exists() {
		return store.Match{}, errors.Join(err, refusal)
	}
	if err := s.awaitSaved(ctx, app, name); err != nil {
		return store.Match{}, err
	}
	return match, nil
}

// UpdateHearing implements [store.Store].
func (s *Store) UpdateHearing(ctx context.Context, app, name string, change func(store.Match) store.Match) (store.Match, error) {
	return s.UpdateMatch(ctx, app, name, change)
}

// UpdateJournal implements [store.Store]. It waits for the disk only when a broker leases events to deliver. Otherwise a
// crash could take back a leave that a backend has heard of, and the member would leave, and be billed, a second time.
// Events still go out while the disk cannot be written.
func (s *Store) UpdateJournal(ctx context.Context, app, name string, change func(journal.Journal) journal.Journal) (journal.Journal, error) {
	var leased bool
	j, err := s.Memory.UpdateJournal(ctx, app, name, func(current journal.Journal) journal.Journal {
		next := change(current)
		leased = len(next.Events) > 0 && next.LeasedUntil.After(current.LeasedUntil)
		return next
	})
	if err != nil || !leased {
		return j, err
	}
	s.mu.Lock()
	commit, failure := s.next, s.failure
	s.soon.Raise() // the commit under way may have taken the journal, and left this one empty
	s.mu.Unlock()
	if failure == nil {
		err = s.await(ctx, commit)
	}
	if errors.Is(err, ErrUnwritable) {
		return j, nil
	}
	return j, err
}

// mustSave reports whether a change may be answered only once it is on disk. What heartbeats usually bring need not
// be, so a slow disk does not make the relay look silent.
func mustSave(app string, old, next store.Match) bool {
	old.Members, old.Expires, old.EndConfirmed = next.Members, next.Expires, next.EndConfirmed
	old.Lists, next.Lists = nil, nil // their digest stands for them
	return app != grant.RoomApp && next.Exists() && !reflect.DeepEqual(old, next)
}

// changesExpiry reports whether [Open] would keep the match for a different time. While a match has members its
// Expires only follows the clock, so a steady heartbeat writes nothing.
func changesExpiry(old, next store.Match) bool {
	return old.Occupied() != next.Occupied() || !next.Occupied() && !old.Expires.Equal(next.Expires)
}

// queue adds a change to the next commit. The memory store's lock is held, so changes come in order.
func (s *Store) queue(app, name string, old, next store.Match) {
	awaited := mustSave(app, old, next)
	if app == grant.RoomApp || !awaited && !changesExpiry(old, next) {
		return
	}
	key := store.SortKey(app, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next.matches[key] = next; awaited {
		s.unsaved[key] = s.next
	}
	s.wake.Raise()
}

// queueJournal adds a journal to the next commit, for which no heartbeat waits: the relay that could send its entries
// again stops with this broker.
func (s *Store) queueJournal(app, name string, next journal.Journal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next.journals[store.SortKey(app, name)] = next
	s.soon.Raise()
}

func (s *Store) failed() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

func (s *Store) awaitSaved(ctx context.Context, app, name string) error {
	s.mu.Lock()
	commit, failure := s.unsaved[store.SortKey(app, name)], s.failure
	s.mu.Unlock()
	switch {
	case commit == nil:
		return nil
	case failure != nil:
		return failure
	}
	return s.await(ctx, commit)
}

func (s *Store) await(ctx context.Context, commit *batch) error {
	select {
	case <-commit.done:
		return commit.err
	case <-s.stopped:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// write commits until the store is closed.
func (s *Store) write() {
	defer close(s.stopped)
	wake, due := s.wake, (<-chan time.Time)(nil)
	for {
		select {
		case <-wake:
		case <-due:
		case <-s.soon:
			if due == nil {
				due = time.After(journalDelay)
			}
			continue
		case <-s.stop:
			_ = s.commit() // whoever waits for it is told
			return
		}
		if wake, due = s.wake, nil; s.commit() != nil {
			wake, due = nil, time.After(retryInterval)
		}
	}
}

func (s *Store) commit() error {
	s.mu.Lock()
	b := s.next
	s.next = newBatch()
	s.mu.Unlock()
	if err := s.file.write(b.records); err != nil {
		b.err = fmt.Errorf("%w (%w: %s: %w)", ErrUnwritable, store.ErrFull, s.file.path, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	defer close(b.done)
	if s.failure = b.err; b.err == nil {
		for key := range b.matches {
			if s.unsaved[key] == b {
				delete(s.unsaved, key)
			}
		}
		return nil
	}
	// Those who wait for the next commit fail with this one, and all that is unwritten goes into the retry.
	later := s.next
	maps.Copy(b.matches, later.matches)
	maps.Copy(b.journals, later.journals)
	s.next = &batch{records: b.records, done: make(chan struct{})}
	for key := range s.unsaved {
		s.unsaved[key] = s.next
	}
	later.err = b.err
	close(later.done)
	return b.err
}
