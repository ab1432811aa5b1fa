package driver

import (
	"cmp"
	"context"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/engine/link"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

// A relay's heartbeats are slow, because clients ping often enough to keep their NATs open. A hidden page does not, and
// must be asked well within the timeout.
const serverHeartbeat, idleServerHeartbeat, sleepingServerHeartbeat = 5 * time.Second, 12 * time.Second, 5 * time.Minute

// Summary describes a connection that has ended. App and Player are empty if it never joined a pipe.
type Summary struct {
	App, Player string
	Cause       *pipe.Error
	// Reason is the cause's, if the relay chose it. A peer can write anything in its own, which becomes "left",
	// or "connection_lost" if it is temporary.
	Reason     pipe.Reason
	RTT        time.Duration
	Loss       float64
	Sealed     bool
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
	*Conn
	// Client is the hub's end. Set its Admit before Serve.
	Client *hub.Conn
}

// Accept adds a connection to a hub. Follow it with [Session.Serve].
func Accept(conn transport.Conn, h *hub.Hub, scheduling Scheduling) *Session {
	client := h.Accept(time.Now())
	c := New(conn, link.Config{
		Endpoint: client, Outbox: client.Outbox(),
		Heartbeat: serverHeartbeat, IdleHeartbeat: idleServerHeartbeat, SleepingHeartbeat: sleepingServerHeartbeat,
	}, scheduling)
	client.Describe = func(described *api.Link) {
		described.Transport, described.RTTMs = conn.Info().Transport, float64(c.RTT().Microseconds())/1000
		sealed, loss := c.Loss()
		described.Sealed, described.Loss = sealed, loss.Total
	}
	return &Session{c, client}
}

// Serve returns once the connection or ctx has ended.
func (s *Session) Serve(ctx context.Context) Summary {
	cause := s.Run(ctx, &pipe.Error{Reason: pipe.ErrShutdown, Message: "the relay is stopping", Temporary: true})
	// A client that has lost its last pipe hangs up or idles, and that is not why it went.
	if cause.Remote || cause.Reason == pipe.ErrJoinTimeout || cause.Reason == pipe.ErrConnectionLost {
		cause = cmp.Or(s.Client.Expulsion(), cause)
	}
	reason := cause.Reason
	if cause.Remote && cause.Temporary {
		reason = pipe.ErrConnectionLost
	} else if cause.Remote {
		reason = pipe.ErrLeft
	}
	s.Client.Close(time.Now(), reason)
	app, player := s.Client.Owner()
	sealed, loss := s.Loss()
	return Summary{
		App: app, Player: player, Cause: cause, Reason: reason, RTT: s.RTT(), Loss: loss.Total, Sealed: sealed,
		Drops: s.Outbox.Drops.Counts(), Reconnects: s.Client.Reconnects(),
	}
}

// Usage may be called at any time.
func (s *Session) Usage() Usage {
	app, _ := s.Client.Owner()
	in, out := s.Bytes()
	return Usage{App: app, BytesIn: in, BytesOut: out, Drops: s.Outbox.Drops.Counts(), Outbox: s.Outbox.Stats()}
}

// Refuse tells an accepted connection why it cannot stay, and closes it within a moment.
func Refuse(ctx context.Context, conn transport.Conn, cause *pipe.Error) {
	c := New(conn, link.Config{Outbox: outbox.New(outbox.Relay)}, Scheduling{}) // a closing link needs no endpoint
	c.End(cause)
	_ = c.Run(ctx, cause) // it returns that cause
}
