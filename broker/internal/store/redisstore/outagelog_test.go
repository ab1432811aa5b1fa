package redisstore

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestFailuresAmongSuccessesAreLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		c := newClient(target{addresses: []string{"127.0.0.1:1"}}, callTimeout, slog.New(slog.NewTextHandler(&log, nil)))
		defer c.redis.Close()
		for range 150 {
			for _, outcome := range []error{errors.New("ERR unknown command"), nil} {
				_ = c.call(t.Context(), func(context.Context) error { return outcome })
			}
			time.Sleep(time.Second)
		}
		if failing, back := strings.Count(log.String(), "is failing"), strings.Count(log.String(), "again"); failing != 3 || back != 3 {
			t.Errorf("150 s gave %d lines of failure and %d of recovery", failing, back)
		}
	})
}
