package store

import (
	"context"
	"fmt"
	"time"

	"github.com/culvert/culvert/broker/internal/journal"
)

// journalIndex is of one app.
type journalIndex struct {
	due     sortedSet // dueKeys
	waiting int
}

const dueDigits = 16

func dueKey(due time.Time, name string) string {
	return fmt.Sprintf("%0*x%s", dueDigits, due.UnixMicro(), name)
}

// OnJournalChange is [Memory.OnMatchChange] for journals.
func (m *Memory) OnJournalChange(changed func(app, name string, next journal.Journal)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.journalChanged = changed
}

// Journal implements [Store].
func (m *Memory) Journal(_ context.Context, app, name string) (journal.Journal, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.journal(matchKey{app, name}), nil
}

func (m *Memory) journal(key matchKey) journal.Journal {
	j := m.journals[key]
	if j.Exists() && !time.Now().Before(j.Expires) {
		m.putJournal(key, journal.Journal{})
		return journal.Journal{}
	}
	return j
}

// UpdateJournal implements [Store].
func (m *Memory) UpdateJournal(_ context.Context, app, name string, change func(journal.Journal) journal.Journal) (journal.Journal, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep()
	key := matchKey{app, name}
	current := m.journal(key)
	next := change(current)
	if next.Exists() && !current.Exists() && len(m.journals) >= maxMatches {
		return journal.Journal{}, ErrFull
	} else if next.Exists() {
		m.putJournal(key, next)
	}
	return next, nil
}

// putJournal removes the record if next is the zero value.
func (m *Memory) putJournal(key matchKey, next journal.Journal) {
	if m.journalIndexes[key.app] == nil {
		m.journalIndexes[key.app] = new(journalIndex)
	}
	index, old := m.journalIndexes[key.app], m.journals[key]
	index.waiting += min(len(next.Events), 1) - min(len(old.Events), 1)
	if due := old.Due(); !due.IsZero() {
		index.due.remove(dueKey(due, key.name))
	}
	if due := next.Due(); !due.IsZero() {
		index.due.add(dueKey(due, key.name))
	}
	if m.journals[key] = next; !next.Exists() {
		delete(m.journals, key)
	}
	m.journalChanged(key.app, key.name, next)
}

// DueJournals implements [Store].
func (m *Memory) DueJournals(_ context.Context, app string, limit int) (names []string, waiting int, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	index := m.journalIndexes[app]
	if index == nil {
		return nil, 0, nil
	}
	later := dueKey(time.Now().Add(time.Microsecond), "")
	for key, ok := index.due.next(""); ok && key < later && len(names) < limit; key, ok = index.due.next(key) {
		names = append(names, key[dueDigits:])
	}
	return names, index.waiting, nil
}
