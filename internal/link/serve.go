package link

import (
	"context"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/drop"
	"github.com/culvert/culvert/internal/hub"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

// serverHeartbeat is slow, because clients ping often enough to keep their NATs open.
const serverHeartbeat = 5 * time.Second

// Summary describes a connection that has ended. App and Player are empty if it never joined a pipe.
type Summary struct {
	App, Player string
	Cause       *pipe.Error
	RTT         time.Duration
	Drops       drop.Counts
}

// Serve connects an accepted connection to a hub, until the connection or ctx ends.
func Serve(ctx context.Context, conn transport.Conn, h *hub.Hub) Summary {
	client := h.Accept(time.Now())
	l := New(conn, client.Outbox(), serverHeartbeat)
	client.Describe = func(link *api.Link) {
		info := conn.Info()
		link.Transport, link.Loss, link.RTTMs = info.Transport, info.Loss, float64(l.RTT().Microseconds())/1000
	}
	cause := l.Run(ctx, client, &pipe.Error{Reason: pipe.ErrShutdown, Message: "the relay is stopping", Temporary: true})

	// Other members hear only reasons that the hub's side chose.
	reason := cause.Reason
	if cause.Remote {
		reason = pipe.ErrLeft
	}
	client.Close(time.Now(), reason)
	app, player := client.Owner()
	return Summary{App: app, Player: player, Cause: cause, RTT: l.RTT(), Drops: client.Outbox().Drops.Counts()}
}
