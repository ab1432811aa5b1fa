package relay

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/hub"
	"github.com/culvert/culvert/internal/link"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

// maxConnections is a last defence of memory, well above what one machine's processors can serve.
const maxConnections = 100_000

// connections owns the goroutine of every accepted connection.
type connections struct {
	hub      *hub.Hub
	log      *slog.Logger
	slots    chan struct{}
	warnFull rate.Sometimes

	mu      sync.Mutex // orders the start of a goroutine against the shutdown that waits for it
	ctx     context.Context
	cancel  context.CancelFunc
	serving sync.WaitGroup
}

func newConnections(h *hub.Hub, log *slog.Logger) *connections {
	c := &connections{
		hub: h, log: log, slots: make(chan struct{}, maxConnections), warnFull: rate.Sometimes{Interval: time.Minute},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// acceptFrom returns when the listener fails, or is closed after shutDown.
func (c *connections) acceptFrom(listener transport.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			if c.ctx.Err() != nil {
				return nil
			}
			return err
		}
		if reason := c.start(conn); reason != "" {
			c.log.Debug("connection refused", "reason", string(reason))
			_ = conn.Close()
		}
	}
}

func (c *connections) start(conn transport.Conn) (refusal pipe.Reason) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return pipe.ErrShutdown
	}
	select {
	case c.slots <- struct{}{}:
	default:
		c.warnFull.Do(func() { c.log.Warn("refusing connections: add a relay", "limit", maxConnections) })
		return pipe.ErrLimitReached
	}
	c.serving.Go(func() {
		defer func() { <-c.slots }()
		c.serve(conn)
	})
	return ""
}

func (c *connections) serve(conn transport.Conn) {
	began, info := time.Now(), conn.Info()
	summary := link.Serve(c.ctx, conn, c.hub)
	level := slog.LevelInfo
	if summary.Player == "" {
		level = slog.LevelDebug // strangers must not be able to fill the log
	}
	c.log.Log(c.ctx, level, "connection ended", "app", summary.App, "player", summary.Player,
		"transport", info.Transport, "address", info.RemoteAddr, "duration", time.Since(began).Round(time.Millisecond),
		"rtt", summary.RTT, "drops", summary.Drops, "drops", summary.Drops, "cause", summary.Cause)
}

// shutDown tells every player that the relay is stopping, and waits for their connections to end.
func (c *connections) shutDown() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.serving.Wait()
}
