package redisstore

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/redis/go-redis/v9"
)

// These methods let a fleet's brokers share the certificate of their domain. They store no key.

// certificateLifetime is longer than any certificate's, so that only a domain that is no longer used is forgotten.
const certificateLifetime = 400 * 24 * time.Hour

func (s *redisStore) certificateKey(name string) string {
	return s.keys.relays.key("certificate:" + name)
}

var (
	loadValue  = redis.NewScript(`return {redis.call("GET", KEYS[1]) or ""}`)
	saveValue  = redis.NewScript(`redis.call("SET", KEYS[1], ARGV[1], "PX", ARGV[2]) return {}`)
	takeLock   = redis.NewScript(`redis.call("SET", KEYS[1], ARGV[1], "NX", "PX", ARGV[2]) return {redis.call("GET", KEYS[1])}`)
	returnLock = redis.NewScript(`if redis.call("GET", KEYS[1]) == ARGV[1] then redis.call("DEL", KEYS[1]) end return {}`)
)

func (s *redisStore) Load(ctx context.Context, name string) ([]byte, error) {
	reply, err := s.client.run(ctx, loadValue, []string{s.certificateKey(name)})
	if err != nil || reply[0] == "" {
		return nil, err
	}
	return []byte(reply[0]), nil
}

func (s *redisStore) Save(ctx context.Context, name string, value []byte) error {
	_, err := s.client.run(ctx, saveValue, []string{s.certificateKey(name)}, value, certificateLifetime.Milliseconds())
	return err
}

func (s *redisStore) Exclusively(ctx context.Context, name string, most time.Duration, work func() error) error {
	key, holder := []string{s.certificateKey(name + ".lock")}, rand.Text()
	if reply, err := s.client.run(ctx, takeLock, key, holder, most.Milliseconds()); err != nil || reply[0] != holder {
		return err
	}
	defer func() { _, _ = s.client.run(context.WithoutCancel(ctx), returnLock, key, holder) }() // or else it runs out
	return work()
}
