package redisstore

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/broker/internal/store"
)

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
