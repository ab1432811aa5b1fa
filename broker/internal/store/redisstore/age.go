package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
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

const oldestMajorVersion = 7

var errUnfit = errors.New("the server cannot be used as it is set up")

// Failure is an exchange with Redis that failed. The store logs these itself, at a bounded rate.
type Failure struct {
	// Cure is set when Redis answers but cannot be used as it is set up. It names no address or secret.
	Cure string
	err  error
}

func (f *Failure) Error() string {
	if f.Cure != "" {
		return f.Cure
	}
	return "redis: " + f.err.Error()
}

func (f *Failure) Unwrap() error { return f.err }

// fitnessLua sets facts to lines of name:value. It asks INFO, because hosted services often turn CONFIG off.
const fitnessLua = `
local server, memory = redis.pcall('INFO', 'server'), redis.pcall('INFO', 'memory')
if type(server) ~= 'string' or type(memory) ~= 'string' then
	return {'0', 'denied:INFO'}
end
local facts = ''
for _, name in ipairs({'redis_version', 'maxmemory', 'maxmemory_policy'}) do
	facts = facts .. (string.match(server .. memory, '\n' .. name .. ':[^\r]*') or '')
end
for _, call in ipairs({
	{'EXISTS'}, {'SET', ''}, {'DEL'}, {'PEXPIRE', '1'}, {'PEXPIREAT', '1'}, {'PEXPIRETIME'},
	{'HGET', ''}, {'HMGET', ''}, {'HSET', '', ''}, {'HDEL', ''},
	{'ZADD', '0', ''}, {'ZREM', ''}, {'ZRANGE', '0', '0'}, {'ZCOUNT', '0', '0'}, {'ZREMRANGEBYSCORE', '0', '0'},
}) do
	local known, allowed = pcall(function() return redis.acl_check_cmd(call[1], KEYS[1], unpack(call, 2)) end)
	if known and not allowed then
		return {'0', facts .. '\ndenied:' .. call[1]}
	end
end
`

// cureFor says what must change before a server with these facts can be used, or is empty.
func cureFor(lines string) string {
	facts := map[string]string{}
	for line := range strings.SplitSeq(lines, "\n") {
		name, value, _ := strings.Cut(line, ":")
		facts[name] = value
	}
	majorText, _, _ := strings.Cut(facts["redis_version"], ".")
	major, err := strconv.Atoi(majorText)
	switch policy := facts["maxmemory_policy"]; {
	case err == nil && major < oldestMajorVersion:
		return "the broker's Redis is too old: upgrade it to 7.0 or later"
	case facts["denied"] != "":
		return "the broker's Redis does not let it run " + facts["denied"] + ": allow that command to the broker's user"
	case policy != "" && policy != "noeviction" && facts["maxmemory"] != "0":
		// Every key of ours expires, so the volatile policies take them too.
		return "the broker's Redis may evict running matches and their kicks: set its maxmemory-policy to noeviction"
	}
	return ""
}
