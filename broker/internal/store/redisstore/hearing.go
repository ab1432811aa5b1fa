package redisstore

import (
	"context"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
)

func (s *redisStore) Hearing(ctx context.Context, app, name string) (store.Match, error) {
	fields, err := s.fields(ctx, s.keys.match(app, name), "json", "hearing")
	if err != nil {
		return store.Match{}, err
	}
	match, err := decode[store.Match](fields[0])
	if err == nil && match.Hearing != 0 { // or they are an earlier instance's
		match.Lists, err = decode[grant.Lists](fields[1])
	}
	return match, err
}

func (s *redisStore) UpdateHearing(
	ctx context.Context, app, name string, change func(store.Match) store.Match,
) (store.Match, error) {
	var failure error
	match, err := update(ctx, s, s.keys.match(app, name), func(store.Match) (store.Match, *filing) {
		// If this reads a later revision, the write fails and is tried again.
		var current store.Match
		if current, failure = s.Hearing(ctx, app, name); failure != nil {
			return store.Match{}, nil
		}
		next, how := fileMatch(app, name, change(current))
		if how != nil {
			if how.hearing, failure = encode(next.Lists); failure != nil {
				return store.Match{}, nil
			}
		}
		return next, how
	})
	if failure != nil {
		return store.Match{}, failure
	}
	return match, err
}
