// Package redisstore is the [store.Store] that several brokers share. It needs Redis 7, as a single server, behind
// Sentinel or as a cluster, and a user who may run scripts and INFO. It must not evict keys. Age fails otherwise.
//
// Every key starts with "prefix:{space}:", where the space is relays, rooms, or matches-0 to matches-15:
//
//	record:ID      a hash of a record's JSON and its revision   until the record expires
//	wrote:NONCE    the receipt of a write                       5 s
//	age            see [store.Store.Age]                        1.5 s
//	ids, regions   relay ids, and their regions                 as long as their last record
//	ready:REGION   ready relays, by when they were heard        likewise
//	listed:REGION  listed room codes                            likewise
//	in-use         room codes, but for spares                   likewise
//	occupied       "NAME NUL APP" of each match with members    likewise
//	journals:APP   journals, by when they are due               likewise
//	undelivered:APP  journals that hold events                  likewise
//	filed, due     each id's indexes, and when to remove it     likewise
//
// The hash of a match has its hearing lists in a third field.
//
// The ids of relays whose orders have changed are published on the channel "prefix:{relays}:changed".
//
// Lifetimes are sent as durations, so the clocks of Redis and the brokers need not agree.
package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

type redisStore struct {
	client *client
	keys   layout
	queues queues
	// failuresTold is the client's count of failures when it last restarted the age.
	failuresTold atomic.Uint64
}

// Open returns a store that connects when it is used, so Redis need not be up yet.
func Open(config Config) (store.Store, error) { return openWithTimeout(config, callTimeout) }

func openWithTimeout(config Config, timeout time.Duration) (store.Store, error) {
	target, err := config.parse()
	if err != nil {
		return nil, fmt.Errorf("the Redis URL is not usable: %w", err)
	}
	log := cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	return &redisStore{client: newClient(target, timeout, log), keys: newLayout(target.prefix)}, nil
}

func (s *redisStore) Close() error { return s.client.redis.Close() }

func (s *redisStore) Match(ctx context.Context, app, name string) (store.Match, error) {
	return read[store.Match](ctx, s, s.keys.match(app, name))
}

func (s *redisStore) UpdateMatch(
	ctx context.Context, app, name string, change func(store.Match) store.Match,
) (store.Match, error) {
	return update(ctx, s, s.keys.match(app, name), func(current store.Match) (store.Match, *filing) {
		return fileMatch(app, name, change(current))
	})
}

func fileMatch(app, name string, next store.Match) (store.Match, *filing) {
	if !next.Exists() {
		return store.Match{}, nil
	}
	how := &filing{expires: next.Expires, entry: store.SortKey(app, name)}
	if next.Occupied() {
		how.scores = map[string]int64{occupiedMatches: 0}
	}
	return next, how
}

func (s *redisStore) Relay(ctx context.Context, id string) (store.Relay, error) {
	return read[store.Relay](ctx, s, s.keys.relay(id))
}

func (s *redisStore) UpdateRelay(
	ctx context.Context, id string, change func(store.Relay) store.Relay,
) (store.Relay, error) {
	return update(ctx, s, s.keys.relay(id), func(current store.Relay) (store.Relay, *filing) {
		next := change(current)
		if !next.Exists() {
			return store.Relay{}, nil
		}
		scores := map[string]int64{allRelays: 0}
		if next.State == heartbeat.Ready {
			scores[readyRelays(anyRegion)] = next.Heard.UnixMicro()
			scores[readyRelays(next.Region)] = next.Heard.UnixMicro()
		}
		return next, &filing{expires: next.Expires, region: next.Region, scores: scores, evenIfFull: true}
	})
}

func (s *redisStore) Candidates(ctx context.Context, region string, limit int) ([]store.Relay, error) {
	return list[store.Relay](ctx, s, query{space: s.keys.relays, index: readyRelays(region), limit: limit})
}

func (s *redisStore) Relays(ctx context.Context, after string, limit int) ([]store.Relay, error) {
	return list[store.Relay](ctx, s, query{s.keys.relays, allRelays, following(after), limit})
}

func (s *redisStore) Regions(ctx context.Context) ([]string, error) {
	names, err := s.client.run(ctx, regionsScript, []string{s.keys.relays.key(regions)})
	if len(names) == 0 {
		return nil, err
	}
	slices.Sort(names)
	return names, nil
}

func (s *redisStore) PutSnapshot(ctx context.Context, next heartbeat.Snapshot) error {
	_, err := update(ctx, s, s.keys.snapshot(next.Instance), func(kept heartbeat.Snapshot) (heartbeat.Snapshot, *filing) {
		if next.Serial < kept.Serial {
			return kept, nil
		}
		return next, &filing{expires: time.Now().Add(store.SnapshotLifetime), evenIfFull: true}
	})
	return err
}

func (s *redisStore) Snapshot(ctx context.Context, instance string) (heartbeat.Snapshot, error) {
	return read[heartbeat.Snapshot](ctx, s, s.keys.snapshot(instance))
}

func (s *redisStore) Room(ctx context.Context, code string) (store.Room, error) {
	return read[store.Room](ctx, s, s.keys.room(code))
}

func (s *redisStore) UpdateRoom(
	ctx context.Context, code string, change func(store.Room) store.Room,
) (store.Room, error) {
	return update(ctx, s, s.keys.room(code), func(current store.Room) (store.Room, *filing) {
		next := change(current)
		switch {
		case !next.Exists():
			return store.Room{}, nil
		case !time.Now().Before(next.Expires):
			return store.Room{}, &filing{expires: next.Expires}
		}
		scores := map[string]int64{}
		if next.InUse {
			scores[roomsInUse] = 0
		}
		if next.Listing != nil {
			scores[listedRooms(anyRegion)], scores[listedRooms(next.Region)] = 0, 0
		}
		return next, &filing{expires: next.Expires, scores: scores}
	})
}

func (s *redisStore) RoomsInUse(ctx context.Context, after string, limit int) ([]store.Room, error) {
	return list[store.Room](ctx, s, query{s.keys.rooms, roomsInUse, following(after), limit})
}

func (s *redisStore) ListedRooms(ctx context.Context, region, after string, limit int) ([]store.Room, error) {
	return list[store.Room](ctx, s, query{s.keys.rooms, listedRooms(region), following(after), limit})
}

// OccupiedMatches merges the indexes of all spaces, and then reads only the records that made the page.
func (s *redisStore) OccupiedMatches(ctx context.Context, prefix, after string, limit int) (page []store.Match, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for after = max(after, prefix); len(page) < limit; {
		wanted := limit - len(page)
		bySpace, err := inParallel(s.keys.matches, func(in space) ([]string, error) {
			return s.occupiedIn(ctx, in, prefix, after, wanted)
		})
		if err != nil {
			return nil, err
		}
		keys := slices.Sorted(slices.Values(slices.Concat(bySpace...)))
		keys = keys[:min(len(keys), wanted)]
		matches, err := inParallel(keys, func(key string) (store.Match, error) {
			app, name := store.SplitSortKey(key)
			return s.Match(ctx, app, name)
		})
		if err != nil {
			return nil, err
		}
		// A match may have emptied since its entry was read.
		page = append(page, slices.DeleteFunc(matches, func(m store.Match) bool { return !m.Occupied() })...)
		if len(keys) < wanted {
			break
		}
		after = keys[len(keys)-1]
	}
	return page, nil
}

func (s *redisStore) occupiedIn(ctx context.Context, in space, prefix, after string, limit int) ([]string, error) {
	end := "(" + prefix + "\xff" // no UTF-8 has that byte
	for {
		reply, err := s.client.run(ctx, entriesScript, in.indexKeys(occupiedMatches), string(in), following(after), end, limit)
		if err != nil {
			return nil, err
		}
		if reply[0] != "again" {
			return reply[1:], nil
		}
	}
}

// inParallel hides most of the round trips, and leaves connections for tickets.
func inParallel[In, Out any](inputs []In, call func(In) (Out, error)) ([]Out, error) {
	outputs := make([]Out, len(inputs))
	var calls errgroup.Group
	calls.SetLimit(8)
	for i, input := range inputs {
		calls.Go(func() (err error) {
			outputs[i], err = call(input)
			return err
		})
	}
	return outputs, calls.Wait()
}
