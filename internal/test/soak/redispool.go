package main

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
)

const (
	// redisPoolSize is the most connections that a broker has to Redis.
	redisPoolSize = 32
	// redisPause is under the time that a broker gives a call.
	redisPause = 300 * time.Millisecond
)

// fillRedisPools makes two measurements of a broker comparable. Its pool keeps as many connections as it ever needed
// at once, with 64 KiB of buffers each, so only a full pool has a known size. One that has lost a place cannot fill.
func (f *fleet) fillRedisPools(ctx context.Context) {
	const wanted = 2*(redisPoolSize+1) + 1 // each broker has a subscription too, and the soak its own client
	for deadline := time.Now().Add(e2e.Patience); ; {
		// Health checks wait for a paused Redis, each on a connection of its own.
		must(f.t, f.redis.Client().ClientPause(ctx, redisPause).Err())
		var checks sync.WaitGroup
		for range redisPoolSize {
			checks.Go(f.steadyBroker.askHealth)
			checks.Go(f.restlessBroker.askHealth)
		}
		checks.Wait()
		clients, err := f.redis.Client().ClientList(ctx).Result()
		must(f.t, err)
		switch open := strings.Count(clients, "\n"); {
		case open == wanted:
			return
		case time.Now().After(deadline):
			f.log.fail("Redis has %d clients, and would have %d if the brokers' pools were full", open, wanted)
			return
		}
	}
}

func (s *server) askHealth() {
	client := http.Client{Timeout: e2e.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	if response, err := client.Get(s.address + "/health"); err == nil {
		_ = response.Body.Close()
	}
}
