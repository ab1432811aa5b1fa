package relay

import (
	"context"
	"log/slog"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/driver"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay/internal/gather"
	"github.com/culvert/culvert/relay/internal/sealedport"
	"github.com/culvert/culvert/relay/internal/turnstile"
)

// maxRefusing is how many connections may be hearing why they are refused. Any more are only closed.
const maxRefusing = 256

// connections owns the goroutine of every accepted connection.
type connections struct {
	hub       *hub.Hub
	log       *slog.Logger
	groups    []writerGroup // many, so that no lock is the whole process's
	turns     *turnstile.Turnstile
	admission *admission
	// sealed is nil if there are no sealed paths. Both are set before the first connection.
	sealed       *sealedport.Port
	keysMayCross func(transport.Info) bool
	refusing     chan struct{}

	mu       sync.Mutex // orders the start of a goroutine against the shutdown that waits for it
	ctx      context.Context
	cancel   context.CancelFunc
	serving  sync.WaitGroup
	accepted int

	// A connection goes from open to ended in one step, so that a scrape counts it exactly once.
	countsMu  sync.Mutex
	open      map[*driver.Session]string // to its transport
	ended     tally
	endedFlow flow
}

type writerGroup struct {
	writers *driver.Group
	gather  gather.Group
}

func newConnections(h *hub.Hub, admission *admission, turns *turnstile.Turnstile, log *slog.Logger) *connections {
	c := &connections{
		hub: h, log: log, groups: make([]writerGroup, gather.GroupsPerCore*runtime.GOMAXPROCS(0)), turns: turns,
		admission: admission, refusing: make(chan struct{}, maxRefusing),
		open: map[*driver.Session]string{}, ended: newTally(),
	}
	for i := range c.groups {
		c.groups[i].writers = driver.NewGroup()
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
		if !c.start(conn) {
			_ = conn.Close()
		}
	}
}

// start reports whether a goroutine has taken the connection, to serve it or to refuse it.
func (c *connections) start(conn transport.Conn) (taken bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		c.countEnd(nil, pipe.ErrShutdown)
		return false
	}
	var session *driver.Session // set before the next connection enters, which is the first that can put it out
	counted, refusal := c.admission.enter(netaddr.Of(conn.Info().RemoteAddr), func(cause *pipe.Error) { session.End(cause) })
	if refusal == nil {
		session = driver.Accept(conn, c.hub, c.nextScheduling())
		session.Client.Admit = counted.admit
		c.serving.Go(func() {
			defer counted.leave()
			c.serve(session, conn.Info())
		})
		return true
	}
	c.countEnd(nil, refusal.Reason)
	select {
	case c.refusing <- struct{}{}:
	default:
		return false
	}
	c.serving.Go(func() {
		defer func() { <-c.refusing }()
		driver.Refuse(c.ctx, conn, refusal)
	})
	return true
}

// nextScheduling needs the lock.
func (c *connections) nextScheduling() driver.Scheduling {
	c.accepted++
	group, reader := &c.groups[c.accepted%len(c.groups)], &turnstile.Reader{Turnstile: c.turns}
	return driver.Scheduling{Group: group.writers, Defer: group.gather.Defer, AfterRead: reader.Took}
}

func (c *connections) serve(session *driver.Session, info transport.Info) {
	began := time.Now()
	closePath := func() {}
	if c.sealed != nil && c.keysMayCross(info) {
		session.Client.OpenPath = func(match grant.Match) { closePath = c.sealed.Open(session.Conn, match.Instance) }
	}
	c.countStart(session, info.Transport)
	summary := session.Serve(c.ctx)
	closePath()
	c.countEnd(session, summary.Reason)
	c.logEnd(&summary, &info, began)
}

// logEnd is apart from serve so that its arguments take no room on an open connection's stack.
func (c *connections) logEnd(summary *driver.Summary, info *transport.Info, began time.Time) {
	level := slog.LevelInfo
	if summary.Player == "" {
		level = slog.LevelDebug // strangers must not be able to fill the log
	}
	c.log.Log(c.ctx, level, "connection ended", "app", summary.App, "player", summary.Player,
		"transport", info.Transport, "sealed", summary.Sealed,
		"address", info.RemoteAddr, "duration", time.Since(began).Round(time.Millisecond),
		"rtt", summary.RTT, "loss", math.Round(summary.Loss*1e4)/1e4, "drops", summary.Drops,
		"reconnects", summary.Reconnects, "cause", summary.Cause)
}

func (c *connections) countStart(session *driver.Session, transport string) {
	c.countsMu.Lock()
	defer c.countsMu.Unlock()
	c.open[session] = transport
}

// countEnd takes no session for a connection that was refused.
func (c *connections) countEnd(session *driver.Session, reason pipe.Reason) {
	c.countsMu.Lock()
	defer c.countsMu.Unlock()
	c.ended.closes[reason]++
	if session != nil {
		delete(c.open, session)
		c.ended.add(session.Usage())
		c.endedFlow.add(session)
	}
}

// census adds up every connection so far, and counts the open ones by transport, and those with a sealed path.
func (c *connections) census() (total tally, open map[string]int, sealed int) {
	c.countsMu.Lock()
	defer c.countsMu.Unlock()
	total, open = c.ended.clone(), map[string]int{}
	for session, transport := range c.open {
		total.add(session.Usage())
		open[transport]++
		if up, _ := session.Sealed(); up {
			sealed++
		}
	}
	return total, open, sealed
}

// shutDown tells every player that the relay is stopping, and waits for their connections to end.
func (c *connections) shutDown() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.serving.Wait()
	for i := range c.groups {
		c.groups[i].writers.Close()
	}
}
