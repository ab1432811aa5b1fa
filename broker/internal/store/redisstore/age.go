package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// maxSilence is three of the intervals at which brokers ask the age. After it, no broker may have been there to
// record heartbeats.
const maxSilence = 1500 * time.Millisecond

// Age is that of the youngest master, since each shard of a cluster can be lost by itself. It fails while
// any master is unfit, as nothing can then be concluded from what the store lacks.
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
		cures := make([]string, len(keys))
		var masters errgroup.Group
		for i, key := range keys {
			masters.Go(func() (err error) {
				ages[i], cures[i], err = s.askAge(ctx, key, restart)
				return err
			})
		}
		err = masters.Wait()
		cure := cmp.Or(cures...)
		s.client.cure.Store(&cure)
		if cure != "" {
			return errUnfit
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	if restart {
		s.failuresTold.Store(failures)
	}
	return slices.Min(ages), nil
}

func (s *redisStore) askAge(ctx context.Context, key string, restart bool) (_ time.Duration, cure string, _ error) {
	reply, err := ageScript.Run(ctx, s.client.redis, []string{key}, restart, maxSilence.Milliseconds()).StringSlice()
	if err != nil {
		return 0, "", err
	}
	if len(reply) != 2 {
		return 0, "", fmt.Errorf("the age script answered with %d values", len(reply))
	}
	milliseconds, err := strconv.ParseInt(reply[0], 10, 64)
	return time.Duration(milliseconds) * time.Millisecond, cureFor(reply[1]), err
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
