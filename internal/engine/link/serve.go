package link

import (
	"cmp"
	"context"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/gather"
	"github.com/culvert/culvert/internal/turnstile"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

// serverHeartbeat is slow, because clients ping often enough to keep their NATs open.
const serverHeartbeat = 5 * time.Second

// Summary describes a connection that has ended. App and Player are empty if it never joined a pipe.
type Summary struct {
	App, Player string
	Cause       *pipe.Error
	// Reason is the cause's, if the relay chose it. A peer can write anything in its own, which becomes "left".
	Reason     pipe.Reason
	RTT        time.Duration
	Loss       float64
	Drops      drop.Counts
	Reconnects int
}

// Usage is what a connection has carried so far. App is empty until it joins a pipe.
type Usage struct {
	App               string
	BytesIn, BytesOut uint64
	Drops             drop.Counts
	Outbox            outbox.Stats
}

// Session is an accepted connection in a hub.
type Session struct {
	link   *Link
	client *hub.Conn
}

// Serve connects an accepted connection to a hub, until the connection or ctx ends.
func Serve(ctx context.Context, conn transport.Conn, h *hub.Hub) Summary {
	return Accept(conn, h).Serve(ctx)
}

// Accept adds a connection to a hub. Follow it with [Session.Serve].
func Accept(conn transport.Conn, h *hub.Hub) *Session {
	client := h.Accept(time.Now())
	l := New(conn, client.Outbox(), serverHeartbeat)
	client.Describe = func(link *api.Link) {
		info := conn.Info()
		link.Transport, link.Loss, link.RTTMs = info.Transport, info.Loss, float64(l.RTT().Microseconds())/1000
	}
	return &Session{link: l, client: client}
}

// Gather lets a group put off the connection's writer while it is busy. Call it before Serve.
func (s *Session) Gather(group *gather.Group) { s.link.box.Gather = group }

// TakeTurns has the connection's reader wait at a turnstile while it is heavy. Call it before Serve.
func (s *Session) TakeTurns(at *turnstile.Turnstile) { s.link.turns.Turnstile = at }

// Admit sets [hub.Conn.Admit]. Call it before Serve.
func (s *Session) Admit(admit func(string, hub.Standing) *pipe.Error) { s.client.Admit = admit }

// End closes the connection with a cause, without blocking. It may be called at any time.
func (s *Session) End(cause *pipe.Error) { s.link.fail(cause) }

// Serve returns once the connection or ctx has ended.
func (s *Session) Serve(ctx context.Context) Summary {
	cause := s.link.Run(ctx, s.client,
		&pipe.Error{Reason: pipe.ErrShutdown, Message: "the relay is stopping", Temporary: true})
	// A client that has lost its last pipe hangs up or idles, and that is not why it went.
	if cause.Remote || cause.Reason == pipe.ErrJoinTimeout || cause.Reason == pipe.ErrConnectionLost {
		cause = cmp.Or(s.client.Expulsion(), cause)
	}
	reason := cause.Reason
	if cause.Remote {
		reason = pipe.ErrLeft
	}
	s.client.Close(time.Now(), reason)
	app, player := s.client.Owner()
	return Summary{
		App: app, Player: player, Cause: cause, Reason: reason, RTT: s.link.RTT(), Loss: s.link.conn.Info().Loss,
		Drops: s.link.box.Drops.Counts(), Reconnects: s.client.Reconnects(),
	}
}

// Flow is the part of Usage that takes no lock.
func (s *Session) Flow() (bytesIn, bytesOut uint64, drops drop.Counts) {
	return s.link.bytesIn.Load(), s.link.bytesOut.Load(), s.link.box.Drops.Counts()
}

// Usage may be called at any time.
func (s *Session) Usage() Usage {
	app, _ := s.client.Owner()
	return Usage{
		App: app, BytesIn: s.link.bytesIn.Load(), BytesOut: s.link.bytesOut.Load(),
		Drops: s.link.box.Drops.Counts(), Outbox: s.link.box.Stats(),
	}
}

// Refuse tells an accepted connection why it cannot stay, and closes it within a moment.
func Refuse(ctx context.Context, conn transport.Conn, cause *pipe.Error) {
	l := New(conn, outbox.New(outbox.Relay), serverHeartbeat)
	l.fail(cause)
	_ = l.Run(ctx, refused{}, cause) // it returns that cause
}

// refused ignores what a peer sends before it has read its refusal.
type refused struct{}

func (refused) Handle(time.Time, frame.Frame) error   { return nil }
func (refused) Tick(now time.Time) (time.Time, error) { return now.Add(linger), nil }
