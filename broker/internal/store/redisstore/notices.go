package redisstore

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/culvert/culvert/internal/util/wait"
)

const (
	// pingAfter is how long a subscription may be silent before it is pinged, and then again before it is replaced.
	pingAfter           = 2 * time.Second
	resubscribeInterval = 250 * time.Millisecond
)

// Announce does not count its failure against the store, since no record is lost with it.
func (s *redisStore) Announce(ctx context.Context, relayID string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.client.timeout)
	defer cancel()
	s.client.redis.Publish(ctx, s.keys.relays.key(noticeChannel), relayID)
}

func (s *redisStore) Listen(ctx context.Context, heard func(relayID string)) {
	var warn sync.Once
	for ctx.Err() == nil {
		pause := resubscribeInterval
		if err := s.subscribe(ctx, heard); redis.HasErrorPrefix(err, "NOPERM") {
			pause = reminderInterval
			warn.Do(func() {
				s.client.outages.log.Warn("kicks and mutes can take a second: allow the broker's Redis user to publish and subscribe",
					"channel", s.keys.relays.key(noticeChannel))
			})
		}
		_ = wait.Sleep(ctx, pause) // the loop sees the context end
	}
}

// subscribe returns when its connection fails. The library's own health check does not wait for the answer to its
// ping, so it would stay with a master that has frozen.
func (s *redisStore) subscribe(ctx context.Context, heard func(relayID string)) error {
	subscription := s.client.redis.Subscribe(ctx, s.keys.relays.key(noticeChannel))
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
	for pinged := false; ; {
		received, err := subscription.ReceiveTimeout(ctx, pingAfter)
		if pinged = !pinged && errors.Is(err, os.ErrDeadlineExceeded); pinged {
			err = subscription.Ping(ctx)
		}
		if err != nil {
			return err
		}
		if message, ok := received.(*redis.Message); ok {
			heard(message.Payload)
		}
	}
}
