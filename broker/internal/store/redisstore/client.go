package redisstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/culvert/culvert/broker/internal/store"
)

const (
	// callTimeout covers one exchange with Redis, with its dial and its resends.
	callTimeout = 500 * time.Millisecond
	poolSize    = 32
)

// silenceLibrary turns off the process-wide logger of go-redis, which writes to stderr for every failed dial.
var silenceLibrary = sync.OnceFunc(logging.Disable)

// client bounds every exchange with Redis, and keeps count of those that fail.
type client struct {
	redis    redis.UniversalClient
	timeout  time.Duration
	outages  outageLog
	failures atomic.Uint64
	// cure is what the last look at the servers found that they need, or empty.
	cure atomic.Pointer[string]
}

func newClient(t target, timeout time.Duration, log *slog.Logger) *client {
	silenceLibrary()
	// A dial outlasts its caller, so that in the background it can get past a frozen Sentinel.
	dialTimeout := 6 * timeout
	options := &redis.UniversalOptions{
		Addrs: t.addresses, MasterName: t.master, DB: t.database, TLSConfig: t.tls,
		Username: t.user, Password: t.password,
		SentinelUsername: t.sentinelUser, SentinelPassword: t.sentinelPassword,

		PoolSize: poolSize, MaxRetries: 1, DialerRetries: 1, DialerRetryTimeout: time.Millisecond,
		DialTimeout: dialTimeout, ReadTimeout: timeout, WriteTimeout: timeout, ContextTimeoutEnabled: true,

		Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	c := &client{timeout: timeout, outages: outageLog{log: log}}
	c.cure.Store(new(""))
	switch t.topology {
	case single:
		c.redis = redis.NewClient(options.Simple())
	case sentinel:
		c.redis = redis.NewFailoverClient(options.Failover())
	case cluster:
		clusterOptions := options.Cluster()
		clusterOptions.MaxRetries = -1 // the cluster client has retries of its own
		clusterOptions.DisableRoutingPolicies = true
		c.redis = redis.NewClusterClient(clusterOptions)
	}
	return c
}

// call makes one exchange with Redis. After a lost reply go-redis sends a command again: once, or in a cluster up to
// three times.
func (c *client) call(ctx context.Context, exchange func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Without the caller's deadline, a failure always says something about Redis.
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
	defer cancel()
	err := exchange(bounded)
	cure := *c.cure.Load()
	switch {
	case err == nil:
		if cure == "" {
			c.outages.succeeded()
		}
		return nil
	case redis.HasErrorPrefix(err, "OOM"):
		return fmt.Errorf("%w: redis has reached its maxmemory", store.ErrFull)
	case errors.Is(err, redis.Nil): // no script answers nil, and go-redis calls such Sentinels unreachable
		err = errors.New("the Sentinels watch no such master: check the master's name in the URL")
	}
	c.failures.Add(1)
	failure := &Failure{Cure: cure, err: err}
	c.outages.failed(failure)
	if shards, ok := c.redis.(*redis.ClusterClient); ok {
		shards.ReloadState(ctx) // a master that has gone silent sends no redirection to its successor
	}
	return failure
}

// run runs a script that answers with a list of strings.
func (c *client) run(ctx context.Context, script *redis.Script, keys []string, args ...any) (reply []string, _ error) {
	err := c.call(ctx, func(ctx context.Context) (err error) {
		reply, err = script.Run(ctx, c.redis, keys, args...).StringSlice()
		return err
	})
	return reply, err
}

const reminderInterval = time.Minute

// outageLog tells of failures once a minute, however they are mixed with successes.
type outageLog struct {
	log *slog.Logger

	mu       sync.Mutex
	last     time.Time
	lastCure string
	unlogged int
	failing  bool // as far as the log says
}

func (o *outageLog) failed(f *Failure) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unlogged++
	if newCure := f.Cure != "" && f.Cure != o.lastCure; newCure {
		o.lastCure = f.Cure
	} else if time.Since(o.last) < reminderInterval {
		return
	}
	o.log.Warn("redis is failing", "error", f, "failures", o.unlogged)
	o.last, o.unlogged, o.failing = time.Now(), 0, true
}

func (o *outageLog) succeeded() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failing {
		o.failing = false
		o.log.Info("redis answers again")
	}
}
