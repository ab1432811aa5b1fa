package redisstore

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/redistest"
)

func TestAnotherBrokerHearsAgainAfterRedisRestarts(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	speaker, listener := open(t, server.URL()), open(t, server.URL())
	var heard sync.Map
	var listening sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer listening.Wait()
	defer stop()
	listening.Go(func() { listener.Listen(ctx, func(id string) { heard.Store(id, nil) }) })
	expectHeard := func(id string) {
		eventually(t, "the announcement "+id, func() bool {
			speaker.Announce(ctx, id)
			_, ok := heard.Load(id)
			return ok
		})
	}
	expectHeard("before")
	server.RestartEmpty()
	expectHeard("after")
}

func TestARefusedAnnouncementLeavesTheAgeAlone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	must(server.Client().Do(t.Context(), "ACL", "SETUSER", "default", "resetchannels").Result())
	s := open(t, server.URL())
	eventually(t, "the store to age", func() bool { return must(s.Age(t.Context())) > 50*time.Millisecond })
	s.Announce(t.Context(), "relay")
	if age := must(s.Age(t.Context())); age < 50*time.Millisecond {
		t.Errorf("the age went back to %v", age)
	}
}
