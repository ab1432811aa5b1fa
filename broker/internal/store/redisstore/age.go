package redisstore

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// maxSilence is three of the intervals at which brokers ask the age. After it, no broker may have been there to
// record heartbeats.
const maxSilence = 1500 * time.Millisecond

// Age is that of the youngest master, since each shard of a cluster can be lost by itself.
func (s *redisStore) Age(ctx context.Context) (time.Duration, error) {
	failures := s.client.failures.Load()
	restart := failures != s.failuresTold.Load()
	var ages []time.Duration
	err := s.client.call(ctx, func(ctx context.Context) error {
		keys, err := s.ageKeys(ctx)
		if err != nil {
			return err
		}
		ages = make([]time.Duration, len(keys))
		var masters errgroup.Group
		for i, key := range keys {
			masters.Go(func() error {
				age, err := ageScript.Run(ctx, s.client.redis, []string{key}, restart, maxSilence.Milliseconds()).Int64()
				ages[i] = time.Duration(age) * time.Millisecond
				return err
			})
		}
		return masters.Wait()
	})
	if err != nil {
		return 0, err
	}
	if restart {
		s.failuresTold.Store(failures)
	}
	return slices.Min(ages), nil
}

// ageKeys returns one key on each master that holds a space.
func (s *redisStore) ageKeys(ctx context.Context) (keys []string, _ error) {
	shards, ok := s.client.redis.(*redis.ClusterClient)
	if !ok {
		return []string{s.keys.relays.key("age")}, nil
	}
	covered := map[*redis.Client]bool{}
	for _, space := range s.keys.spaces() {
		master, err := shards.MasterForKey(ctx, space.key("age"))
		if err != nil {
			return nil, err
		}
		if !covered[master] {
			covered[master] = true
			keys = append(keys, space.key("age"))
		}
	}
	return keys, nil
}
