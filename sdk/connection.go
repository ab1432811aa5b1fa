package sdk

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/driver"
	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/link"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
)

const (
	// heartbeat keeps a NAT's mapping open, and tells the relay of a new one.
	heartbeat = 500 * time.Millisecond
	// idleHeartbeat is enough for a player who neither talks nor listens.
	idleHeartbeat = 3 * time.Second
	// sleepingHeartbeat only keeps the stream's mapping open, while the sealed path does the rest.
	sleepingHeartbeat = 15 * time.Second
)

// poolKey names the connection that a ticket shares with others. The endpoints are part of it, so that a
// forged ticket cannot draw an honest one's token onto a connection to somewhere else.
type poolKey struct{ run, endpoints, app, player string }

// connection is one pooled connection, from its dial on. Frames queue in its outbox while it dials.
type connection struct {
	key     poolKey
	box     *outbox.Outbox
	opened  time.Time
	hangUp  context.CancelFunc
	settled chan struct{} // closed once the relay has answered, or the connection has ended
	settle  func()
	live    atomic.Pointer[driver.Conn] // nil while dialling

	offered      uint64 // the capabilities in its Hello
	capabilities atomic.Uint64
	streams      *streamTable
	paths        *directPaths
	sealing      sync.WaitGroup

	// The stream's reader alone uses these.
	welcomed    bool
	startSealed func(frame.PathKeys) // nil once it has been used

	mu          sync.Mutex
	channels    map[uint64]*channel // by id
	lastChannel uint64
	reserved    int // by pipes that are about to move to it
}

// openChannel sends a Join on the connection that the ticket belongs on, dialling it if there is none.
func (c *Client) openChannel(p *Pipe, ticket Ticket, dial dialFunc, join frame.Join) *channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn := c.connectionFor(ticket, dial)
	conn.mu.Lock()
	defer conn.mu.Unlock()
	conn.lastChannel++
	join.Channel = conn.lastChannel
	ch := newChannel(p, conn, join)
	conn.channels[join.Channel] = ch
	outbox.Control(conn.box, join)
	return ch
}

// reserve opens the connection that a ticket belongs on, and keeps it open until release is called.
func (c *Client) reserve(ticket Ticket, dial dialFunc) (_ *connection, release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn := c.connectionFor(ticket, dial)
	conn.mu.Lock()
	defer conn.mu.Unlock()
	conn.reserved++
	return conn, sync.OnceFunc(func() { c.closeIfUnused(conn, func() { conn.reserved-- }) })
}

// closeChannel forgets a channel, and closes its connection if it was the last. Away asks the relay to keep the membership.
func (c *Client) closeChannel(ch *channel, away bool) {
	conn := ch.conn
	if !ch.resumes {
		ch.out.Close(time.Now())
	}
	for _, stream := range conn.streams.of(ch) {
		stream.fail(time.Now(), ch.cause)
	}
	ch.unpairAll()
	outbox.Control(conn.box, frame.Leave{Channel: ch.id, Away: away}) // a relay ignores it if the channel has ended
	c.closeIfUnused(conn, func() { delete(conn.channels, ch.id) })
}

// closeIfUnused first gives up one use, with the connection locked.
func (c *Client) closeIfUnused(conn *connection, giveUp func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if giveUp(); len(conn.channels)+conn.reserved == 0 {
		c.unpool(conn)
		conn.hangUp()
	}
}

// connectionFor, connect and unpool need the client's lock.
func (c *Client) connectionFor(ticket Ticket, dial dialFunc) *connection {
	key := poolKey{ticket.Relay.Run, fmt.Sprint(ticket.Relay.Endpoints), ticket.App, ticket.Player}
	if conn := c.connections[key]; conn != nil {
		return conn
	}
	return c.connect(key, ticket.Relay, dial)
}

func (c *Client) connect(key poolKey, relay api.Relay, dial dialFunc) *connection {
	ctx, hangUp := context.WithCancel(context.Background())
	conn := &connection{
		key: key, box: outbox.New(outbox.Client), opened: time.Now(), hangUp: hangUp,
		channels: map[uint64]*channel{}, settled: make(chan struct{}),
	}
	conn.settle = sync.OnceFunc(func() { close(conn.settled) })
	conn.streams, conn.paths = newStreamTable(conn.box, PathRelay, true), newDirectPaths(conn, c.config.Network, relay)
	if conn.offered = frame.Capabilities; c.config.RelayOnly {
		conn.offered &^= frame.CanGoDirect
	}
	if c.config.NoSealedDatagrams {
		conn.offered &^= frame.CanSeal
	}
	outbox.Control(conn.box, frame.Hello{MinVersion: frame.MinVersion, MaxVersion: frame.Version, Capabilities: conn.offered})
	c.connections[key] = conn
	c.workers.Go(func() {
		cause := conn.run(ctx, dial)
		c.mu.Lock()
		c.unpool(conn)
		c.mu.Unlock()
		conn.settle()
		conn.endChannels(cause)
		conn.paths.close()
	})
	return conn
}

func (c *Client) unpool(conn *connection) {
	if c.connections[conn.key] == conn {
		delete(c.connections, conn.key)
	}
}

func (conn *connection) run(ctx context.Context, dial dialFunc) *pipe.Error {
	raw, cause := dial(ctx)
	if cause != nil {
		return cause
	}
	l := driver.New(raw, link.Config{
		Endpoint: conn, Outbox: conn.box, Heartbeat: heartbeat, IdleHeartbeat: idleHeartbeat, SleepingHeartbeat: sleepingHeartbeat,
	}, driver.Scheduling{})
	conn.live.Store(l)
	ctx, stop := context.WithCancel(ctx)
	defer conn.sealing.Wait()
	defer stop()
	conn.startSealed = func(keys frame.PathKeys) { conn.sealing.Go(func() { conn.runSealed(ctx, l, keys) }) }
	return l.Run(ctx, &pipe.Error{Reason: pipe.ErrLeft})
}

func (conn *connection) endChannels(cause *pipe.Error) {
	conn.mu.Lock()
	channels := slices.Collect(maps.Values(conn.channels))
	conn.mu.Unlock()
	for _, ch := range channels {
		ch.end(cause)
	}
}

// can reports whether both ends have a capability.
func (conn *connection) can(capability uint64) bool { return conn.capabilities.Load()&capability != 0 }

// silence is how long the relay has not been heard from. A dial that is not answered counts.
func (conn *connection) silence() time.Duration {
	if l := conn.live.Load(); l != nil {
		return l.Silence(time.Now())
	}
	return time.Since(conn.opened)
}

func (conn *connection) redialDelay() time.Duration {
	if l := conn.live.Load(); l != nil && l.PathHealthy() {
		return redialBesidePath
	}
	return redialAfter
}

// abandon ends a connection that seems dead, unless that could lose messages.
func (conn *connection) abandon() {
	if l := conn.live.Load(); l != nil && (conn.can(frame.CanResume) || !wait.IsClosed(conn.settled)) {
		l.End(&pipe.Error{Reason: pipe.ErrTimeout, Temporary: true, Message: "the relay is up, and does not answer on this connection"})
	}
}

// untilSilent is how much longer the relay may take to answer a ping or the dial. It is not above 0 once the relay is silent.
func (conn *connection) untilSilent() time.Duration {
	if l := conn.live.Load(); l != nil {
		return silenceLimit + 2*l.RTT() - l.Overdue(time.Now())
	}
	return silenceLimit - time.Since(conn.opened)
}

// Tick implements [link.Endpoint]. A client has no deadlines but the link's own.
func (conn *connection) Tick(now time.Time) (time.Time, error) { return now.Add(link.Timeout), nil }

// Handle implements [link.Endpoint].
func (conn *connection) Handle(now time.Time, f frame.Frame) error {
	if f.Type == frame.TypeData {
		return conn.handleData(now, f.Body)
	}
	if !conn.welcomed {
		return conn.handleWelcome(f)
	}
	if f.Type.OfStream() {
		return conn.streams.handle(now, f)
	}
	switch f.Type {
	case frame.TypePathKeys:
		return conn.handlePathKeys(f.Body)
	case frame.TypeStreamOpen:
		return deliver(conn, now, f, frame.ParseStreamOpen, (*channel).onStreamOpen)
	case frame.TypeJoined:
		return deliver(conn, now, f, frame.ParseJoined, (*channel).onJoined)
	case frame.TypeEnded:
		return deliver(conn, now, f, frame.ParseEnded, (*channel).onEnded)
	case frame.TypeMemberJoined:
		return deliver(conn, now, f, frame.ParseMemberJoined, (*channel).onMemberJoined)
	case frame.TypeMemberLeft:
		return deliver(conn, now, f, frame.ParseMemberLeft, (*channel).onMemberLeft)
	case frame.TypeMemberAway:
		return deliver(conn, now, f, frame.ParseMemberAway, (*channel).onMemberAway)
	case frame.TypeAck:
		return deliver(conn, now, f, frame.ParseAck, (*channel).onAck)
	case frame.TypeMoving:
		return deliver(conn, now, f, frame.ParseMoving, (*channel).onMoving)
	case frame.TypePermitted:
		return deliver(conn, now, f, frame.ParsePermitted, (*channel).onPermitted)
	case frame.TypeCredit:
		return deliver(conn, now, f, frame.ParseCredit, (*channel).onCredit)
	case frame.TypeRefused:
		return deliver(conn, now, f, frame.ParseRefused, (*channel).onRefused)
	case frame.TypePair:
		return deliver(conn, now, f, frame.ParsePair, (*channel).onPair)
	case frame.TypeSignal:
		return deliver(conn, now, f, frame.ParseSignal, (*channel).onSignal)
	}
	if f.Type.Known() {
		return pipe.ErrProtocol.Errorf("a relay may not send frame %#02x here", byte(f.Type))
	}
	return nil
}

func (conn *connection) handleWelcome(f frame.Frame) error {
	if f.Type != frame.TypeWelcome {
		return pipe.ErrProtocol.Errorf("the first frame must be Welcome, not %#02x", byte(f.Type))
	}
	welcome, err := frame.ParseWelcome(f.Body)
	if err == nil && (welcome.Version < frame.MinVersion || welcome.Version > frame.Version) {
		return pipe.ErrUnsupportedVersion.Errorf("the relay chose version %d: upgrade the SDK", welcome.Version)
	}
	defer conn.settle()
	conn.welcomed = true
	conn.capabilities.Store(welcome.Capabilities & conn.offered)
	return err
}

func (conn *connection) handleData(now time.Time, body []byte) error {
	data, err := frame.ParseData(body)
	if err != nil {
		return err
	}
	ch := conn.lockChannel(data.Channel)
	if ch == nil {
		conn.box.Drops.Add(drop.PipeClosed)
		return nil
	}
	defer ch.pipe.mu.Unlock()
	return ch.onData(now, data)
}

// deliver parses a channel's control frame and hands it to that channel, if it is still wanted.
func deliver[F any](
	conn *connection, now time.Time, f frame.Frame, parse func([]byte) (F, error), on func(*channel, time.Time, F) error,
) error {
	parsed, err := parse(f.Body)
	if err != nil {
		return err
	}
	ch := conn.lockChannel(f.Channel())
	if ch == nil {
		return nil
	}
	defer ch.pipe.mu.Unlock()
	return on(ch, now, parsed)
}

// lockChannel returns a channel with its pipe locked, or nil if there is none or it has ended.
func (conn *connection) lockChannel(id uint64) *channel {
	conn.mu.Lock()
	ch := conn.channels[id]
	conn.mu.Unlock()
	if ch == nil {
		return nil
	}
	ch.pipe.mu.Lock()
	if ch.cause != nil {
		ch.pipe.mu.Unlock()
		return nil
	}
	return ch
}
