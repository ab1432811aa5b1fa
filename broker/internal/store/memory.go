package store

import (
	"container/list"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/internal/journal"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

const (
	maxMatches   = 1_000_000
	maxRelays    = 100_000
	maxRooms     = 1_000_000
	maxSnapshots = 10_000
	// sweepSize is how many records of each kind a write checks for expiry. Heartbeats keep writes coming, so
	// memory is returned with no goroutine and no long pause.
	sweepSize = 8
	anyRegion = ""
)

// Memory is the [Store] of a single broker.
type Memory struct {
	started   time.Time
	listeners sync.Map // a set of *func(string)

	mu        sync.Mutex
	matches   map[matchKey]Match
	changed   func(app, name string, old, next Match)
	occupied  sortedSet // sort keys
	relays    map[string]*relayEntry
	relayIDs  sortedSet
	regions   map[string]*region
	snapshots map[string]keptSnapshot
	rooms     map[string]Room
	inUse     sortedSet             // codes
	listed    map[string]*sortedSet // codes, by region

	journals       map[matchKey]journal.Journal
	journalIndexes map[string]*journalIndex // by app
	journalChanged func(app, name string, next journal.Journal)
}

type keptSnapshot struct {
	heartbeat.Snapshot
	expires time.Time
}

type matchKey struct{ app, name string }

type relayEntry struct {
	Relay
	places map[*region]*list.Element
}

func (e *relayEntry) ranksAs(r Relay) bool {
	return e.Heard.Equal(r.Heard) && e.Expires.Equal(r.Expires) && e.State == r.State && e.Region == r.Region
}

type region struct {
	ready   list.List // of *relayEntry, last heard first
	expires time.Time
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	return &Memory{
		started:   time.Now(),
		matches:   map[matchKey]Match{},
		changed:   func(string, string, Match, Match) {},
		relays:    map[string]*relayEntry{},
		regions:   map[string]*region{},
		snapshots: map[string]keptSnapshot{},
		rooms:     map[string]Room{},
		listed:    map[string]*sortedSet{},

		journals:       map[matchKey]journal.Journal{},
		journalIndexes: map[string]*journalIndex{},
		journalChanged: func(string, string, journal.Journal) {},
	}
}

// OnMatchChange has changed called, under the store's lock, for every later write of a match. When an expired match
// is removed, next is the zero value.
func (m *Memory) OnMatchChange(changed func(app, name string, old, next Match)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changed = changed
}

// Age implements [Store].
func (m *Memory) Age(context.Context) (time.Duration, error) { return time.Since(m.started), nil }

// Close implements [Store].
func (m *Memory) Close() error { return nil }

// Match implements [Store].
func (m *Memory) Match(_ context.Context, app, name string) (Match, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.match(matchKey{app, name}), nil
}

func (m *Memory) match(key matchKey) Match {
	if match := m.matches[key]; time.Now().Before(match.Expires) {
		return match
	}
	return Match{}
}

// UpdateMatch implements [Store].
func (m *Memory) UpdateMatch(_ context.Context, app, name string, change func(Match) Match) (Match, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep()
	key := matchKey{app, name}
	next := change(m.match(key))
	if !next.Exists() {
		return Match{}, nil
	}
	old, known := m.matches[key]
	switch {
	case !known && len(m.matches) >= maxMatches:
		return Match{}, ErrFull
	case next.Occupied() && !old.Occupied():
		m.occupied.add(SortKey(app, name))
	case old.Occupied() && !next.Occupied():
		m.occupied.remove(SortKey(app, name))
	}
	m.matches[key] = next
	m.changed(app, name, old, next)
	return next, nil
}

// Hearing implements [Store].
func (m *Memory) Hearing(ctx context.Context, app, name string) (Match, error) {
	return m.Match(ctx, app, name)
}

// UpdateHearing implements [Store].
func (m *Memory) UpdateHearing(ctx context.Context, app, name string, change func(Match) Match) (Match, error) {
	return m.UpdateMatch(ctx, app, name, change)
}

func (m *Memory) removeMatch(key matchKey) {
	m.occupied.remove(SortKey(key.app, key.name))
	m.changed(key.app, key.name, m.matches[key], Match{})
	delete(m.matches, key)
}

// OccupiedMatches implements [Store].
func (m *Memory) OccupiedMatches(_ context.Context, prefix, after string, limit int) ([]Match, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	keyOf := func(sortKey string) (key matchKey) {
		key.app, key.name = SplitSortKey(sortKey)
		return key
	}
	matches := page(&m.occupied, max(after, prefix), limit,
		func(key string) Match { return m.match(keyOf(key)) }, func(key string) { m.removeMatch(keyOf(key)) })
	return slices.DeleteFunc(matches, func(match Match) bool { return !strings.HasPrefix(match.Name, prefix) }), nil
}

// Relay implements [Store].
func (m *Memory) Relay(_ context.Context, id string) (Relay, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.relay(id), nil
}

func (m *Memory) relay(id string) Relay {
	if entry := m.relays[id]; entry != nil && time.Now().Before(entry.Expires) {
		return entry.Relay
	}
	return Relay{}
}

// UpdateRelay implements [Store].
func (m *Memory) UpdateRelay(_ context.Context, id string, change func(Relay) Relay) (Relay, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep()
	next := change(m.relay(id))
	if !next.Exists() {
		return Relay{}, nil
	}
	if m.relays[id] == nil && len(m.relays) >= maxRelays {
		return Relay{}, ErrFull
	}
	if entry := m.relays[id]; entry != nil && entry.ranksAs(next) {
		entry.Relay = next // an order for a silent relay must not put it ahead of the live ones
		return next, nil
	}
	m.discharge(id)
	m.relayIDs.add(id)
	entry := &relayEntry{Relay: next, places: map[*region]*list.Element{}}
	m.relays[id] = entry
	m.enlist(entry, anyRegion)
	m.enlist(entry, next.Region)
	return next, nil
}

func (m *Memory) enlist(entry *relayEntry, name string) {
	r := m.regions[name]
	if r == nil {
		r = new(region)
		m.regions[name] = r
	}
	if entry.Expires.After(r.expires) {
		r.expires = entry.Expires
	}
	if entry.State == heartbeat.Ready {
		entry.places[r] = r.ready.PushFront(entry)
	}
}

func (m *Memory) removeRelay(id string) {
	m.discharge(id)
	m.relayIDs.remove(id)
	delete(m.relays, id)
}

// discharge undoes enlist.
func (m *Memory) discharge(id string) {
	if entry := m.relays[id]; entry != nil {
		for r, place := range entry.places {
			r.ready.Remove(place)
		}
	}
}

// Candidates implements [Store].
func (m *Memory) Candidates(_ context.Context, region string, limit int) ([]Relay, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.regions[region]
	if r == nil {
		return nil, nil
	}
	var relays []Relay
	now := time.Now()
	for place := r.ready.Front(); place != nil && len(relays) < limit; place = place.Next() {
		if entry := place.Value.(*relayEntry); now.Before(entry.Expires) {
			relays = append(relays, entry.Relay)
		}
	}
	return relays, nil
}

// Regions implements [Store].
func (m *Memory) Regions(context.Context) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var names []string
	now := time.Now()
	for name, r := range m.regions {
		if name != anyRegion && now.Before(r.expires) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Relays implements [Store].
func (m *Memory) Relays(_ context.Context, after string, limit int) ([]Relay, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return page(&m.relayIDs, after, limit, m.relay, m.removeRelay), nil
}

// PutSnapshot implements [Store].
func (m *Memory) PutSnapshot(_ context.Context, snapshot heartbeat.Snapshot) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep()
	if _, known := m.snapshots[snapshot.Instance]; !known && len(m.snapshots) >= maxSnapshots {
		return ErrFull
	}
	if snapshot.Serial >= m.snapshot(snapshot.Instance).Serial {
		m.snapshots[snapshot.Instance] = keptSnapshot{snapshot, time.Now().Add(SnapshotLifetime)}
	}
	return nil
}

// Snapshot implements [Store].
func (m *Memory) Snapshot(_ context.Context, instance string) (heartbeat.Snapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.snapshot(instance), nil
}

func (m *Memory) snapshot(instance string) heartbeat.Snapshot {
	if kept := m.snapshots[instance]; time.Now().Before(kept.expires) {
		return kept.Snapshot
	}
	return heartbeat.Snapshot{}
}

func (m *Memory) sweep() {
	now := time.Now()
	sample(m.snapshots, func(instance string, kept keptSnapshot) {
		if !now.Before(kept.expires) {
			delete(m.snapshots, instance)
		}
	})
	sample(m.rooms, func(code string, room Room) {
		if !now.Before(room.Expires) {
			m.removeRoom(code)
		}
	})
	sample(m.matches, func(key matchKey, match Match) {
		if !now.Before(match.Expires) {
			m.removeMatch(key)
		}
	})
	sample(m.journals, func(key matchKey, _ journal.Journal) { m.journal(key) }) // which removes one that has expired
	sample(m.relays, func(id string, entry *relayEntry) {
		if !now.Before(entry.Expires) {
			m.removeRelay(id)
		}
	})
	sample(m.regions, func(name string, r *region) {
		if !now.Before(r.expires) {
			delete(m.regions, name)
		}
	})
}

// sample visits a few records. Ranging over a map starts at a random place, so all get their turn.
func sample[K comparable, V any](records map[K]V, visit func(K, V)) {
	left := sweepSize
	for key, record := range records {
		visit(key, record)
		if left--; left == 0 {
			return
		}
	}
}
