package hub

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/pipe"
)

const (
	// tickInterval is how closely the drain rule is watched.
	tickInterval = time.Second
	// Ticks fall on multiples of tickGrid, so that thousands of idle connections share a few wake-ups.
	tickGrid = 100 * time.Millisecond
	// A connection may be refused this many joins at once and one a second after, as each costs a signature check.
	refusalBurst = 32
	// uncountedBytes of what a connection has sent are not added to the relay's total. That covers a speaker's voice.
	uncountedBytes = 4 << 10
)

// Conn is the hub's end of one connection.
type Conn struct {
	// Describe, if the driver sets it before the first frame, fills in what only the driver knows of the link.
	Describe func(*api.Link)
	// Admit, if the driver sets it too, may refuse the connection's first valid token. It is called with the hub
	// locked, until it returns nil.
	Admit func(app string, priority Priority) *pipe.Error
	// OpenPath, if the driver sets it too, can give the connection a sealed path. It is called after the first Joined,
	// if the client has that capability.
	OpenPath func(match grant.Match)

	hub    *Hub
	serial uint64 // rises with each connection accepted
	peerID uint64 // what paired members know it by
	box    *outbox.Outbox
	sent   memory.Account // what it has sent that is still in the hub; its app's is the parent

	lastStream   atomic.Uint64 // the last number that the relay gave a stream
	opened       atomic.Int32  // how many of its streams the client opened
	capabilities uint64        // fixed before the first join

	// Only frames from the stream touch these.
	greeted, hasPath bool
	lastChannel      uint64
	refusals         *rate.Limiter

	mu          sync.Mutex
	app, player string
	reconnects  int
	strays      allowance
	members     map[uint64]*member // by channel
	streams     map[uint64]*streamEnd
	stalled     []*member   // the latest that are away for not reading, which the client may yet leave for good
	leaving     []*member   // those that have left, and whose backlog has not
	usedAt      time.Time   // when it last held a pipe
	lastEnded   *pipe.Error // why the relay took a pipe from it, until it next leaves one by itself
}

// Accept adds a connection. Its driver calls Handle and Tick, writes its outbox, and at last calls Close.
func (h *Hub) Accept(now time.Time) *Conn {
	h.connections.Add(1)
	box := outbox.New(outbox.Relay)
	box.ChargeTo(&h.memory.total)
	return &Conn{
		hub: h, serial: h.accepted.Add(1), peerID: randomID(), box: box, sent: memory.Account{Allowance: uncountedBytes},
		refusals: rate.NewLimiter(1, refusalBurst), usedAt: now,
		members: map[uint64]*member{}, streams: map[uint64]*streamEnd{},
	}
}

// Outbox holds the frames to send on the connection.
func (c *Conn) Outbox() *outbox.Outbox { return c.box }

// Owner is who the connection's first token named.
func (c *Conn) Owner() (app, player string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.app, c.player
}

// Reconnects is the most times that the player had been in any of the connection's pipes before.
func (c *Conn) Reconnects() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reconnects
}

// Expulsion is why the relay took the connection's last pipe. It is nil if the connection holds one, or left it.
func (c *Conn) Expulsion() *pipe.Error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.members) > 0 {
		return nil
	}
	return c.lastEnded
}

// Handle takes one frame. An error means that the connection must close with it.
// Unreliable Data may be handled concurrently; all other frames come one at a time, in order.
func (c *Conn) Handle(now time.Time, f frame.Frame) error {
	switch {
	case f.Type == frame.TypeData:
		if err := c.handleData(now, f.Body); err != nil {
			return err
		}
		return c.checkMemory(now)
	case !c.greeted:
		return c.handleHello(f)
	case f.Type == frame.TypeJoin:
		return c.handleJoin(now, f.Body)
	case f.Type == frame.TypeLeave:
		return c.handleLeave(now, f.Body)
	case f.Type == frame.TypeCredit:
		return c.handleCredit(f.Body)
	case f.Type == frame.TypeAck:
		return c.handleAck(now, f.Body)
	case f.Type == frame.TypeMoving:
		return c.handleMoving(now, f.Body)
	case f.Type == frame.TypeHearing:
		return c.handleHearing(now, f.Body)
	case f.Type == frame.TypeBlock:
		return c.handleBlock(now, f.Body)
	case f.Type == frame.TypeStreamOpen:
		return c.handleStreamOpen(f.Body)
	case f.Type.OfStream():
		if err := c.handleStream(now, f); err != nil {
			return err
		}
		return c.checkMemory(now)
	case f.Type == frame.TypeSharedData:
		if err := c.handleSharedData(now, f.Body); err != nil {
			return err
		}
		return c.checkMemory(now)
	case f.Type == frame.TypeSignal:
		return c.handleSignal(now, f.Body)
	case f.Type.Known():
		return pipe.ErrProtocol.Errorf("a client may not send frame %#02x here", byte(f.Type))
	}
	return c.stray(now, len(f.Body))
}

func (c *Conn) handleHello(f frame.Frame) error {
	if f.Type != frame.TypeHello {
		return pipe.ErrProtocol.Errorf("the first frame must be Hello, not %#02x", byte(f.Type))
	}
	hello, err := frame.ParseHello(f.Body)
	if err != nil {
		return err
	}
	version := min(hello.MaxVersion, frame.Version)
	if version < max(hello.MinVersion, frame.MinVersion) {
		return pipe.ErrUnsupportedVersion.Errorf(
			"the client speaks versions %d to %d and the relay %d to %d: upgrade the older one",
			hello.MinVersion, hello.MaxVersion, frame.MinVersion, frame.Version)
	}
	c.greeted, c.capabilities = true, hello.Capabilities&frame.Capabilities
	if c.OpenPath == nil {
		c.capabilities &^= frame.CanSeal
	}
	outbox.Control(c.box, frame.Welcome{Version: version, Capabilities: c.capabilities})
	return nil
}

func (c *Conn) handleJoin(now time.Time, body []byte) error {
	join, err := frame.ParseJoin(body)
	switch {
	case err != nil:
		return err
	case join.Channel <= c.lastChannel:
		return pipe.ErrProtocol.Errorf("Join's channel %d must be above %d", join.Channel, c.lastChannel)
	case join.Window < frame.MinWindow:
		return pipe.ErrProtocol.Errorf("Join's window must be at least %d", frame.MinWindow)
	}
	c.lastChannel = join.Channel
	refusal := c.join(now, join)
	if refusal == nil {
		return nil
	}
	outbox.Control(c.box, frame.Ended{Channel: join.Channel, Cause: refusal})
	if !c.refusals.AllowN(now, 1) {
		return &pipe.Error{
			Reason: pipe.ErrLimitReached, Message: "too many refused joins on one connection: wait between tries",
			Temporary: true, RetryAfter: time.Second,
		}
	}
	return nil
}

func (c *Conn) join(now time.Time, join frame.Join) *pipe.Error {
	pass, refusal := c.hub.verify(now, join)
	if refusal != nil {
		return refusal
	}
	if refusal := c.mayHold(pass.Grant); refusal != nil {
		return refusal
	}
	pass.BytesPerSecond = c.hub.limits.rate(pass.BytesPerSecond)
	refusal = c.hub.admit(now, c, join, pass)
	if refusal == nil && c.capabilities&frame.CanSeal != 0 && !c.hasPath {
		c.hasPath = true
		c.OpenPath(pass.Match)
	}
	return refusal
}

func (h *Hub) verify(now time.Time, join frame.Join) (grant.Pass, *pipe.Error) {
	if join.BySecret {
		return h.passFor(join.Token)
	}
	pass, err := h.config.Verify(now, join.Token)
	switch refusal, named := errors.AsType[*pipe.Error](err); {
	case named:
		return pass, refusal
	case err != nil:
		return pass, pipe.ErrTokenInvalid.Errorf("%v", err)
	case h.config.VerifySignature != nil:
		return pass, h.config.VerifySignature(pass, join)
	}
	return pass, nil
}

func (c *Conn) mayHold(g grant.Grant) *pipe.Error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.player != "" && (c.app != g.Match.App || c.player != g.Player) {
		return pipe.ErrWrongPlayer.Errorf(
			"this connection belongs to player %q of app %q: open another for player %q of app %q",
			c.player, c.app, g.Player, g.Match.App)
	}
	if c.pruneLeaving(); len(c.members)+len(c.leaving) >= c.hub.limits.Pipes {
		return c.hub.refuse(limitflag.Pipes, "a connection holds at most %d pipes: leave one first", c.hub.limits.Pipes)
	}
	return nil
}

func (c *Conn) handleLeave(now time.Time, body []byte) error {
	leave, err := frame.ParseLeave(body)
	if err != nil {
		return err
	}
	if m := c.member(leave.Channel); m != nil && leave.Away {
		c.hub.lose(now, m, pipe.ErrConnectionLost)
	} else if m != nil && c.hub.remove(now, m, pipe.ErrLeft) {
		m.meter.confirmWhenEmpty()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.leaving, c.lastEnded = append(c.leaving, m), nil
	} else if m = c.takeStalled(leave.Channel); m != nil && !leave.Away {
		c.hub.remove(now, m, pipe.ErrSlowReceiver)
	}
	return nil
}

func (c *Conn) noteStalled(m *member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalled = append(c.stalled[max(len(c.stalled)+1-MaxPipes, 0):], m)
}

func (c *Conn) takeStalled(channel uint64) (m *member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.stalled, func(m *member) bool { return m.channel == channel }); i >= 0 {
		m = c.stalled[i]
		c.stalled = slices.Delete(c.stalled, i, i+1)
	}
	return m
}

func (c *Conn) handleCredit(body []byte) error {
	credit, err := frame.ParseCredit(body)
	if err != nil {
		return err
	}
	if m := c.member(credit.Channel); m != nil {
		m.out.Grant(credit.Bytes)
	}
	return nil
}

func (c *Conn) handleBlock(now time.Time, body []byte) error {
	block, err := frame.ParseBlock(body)
	if err != nil {
		return err
	}
	if m := c.member(block.Channel); m != nil {
		return m.pipe.block(now, m, block.Player, block.Blocked)
	}
	return nil
}

func (c *Conn) handleData(now time.Time, body []byte) error {
	data, err := frame.ParseData(body)
	if err != nil {
		return err
	}
	m := c.member(data.Channel)
	if m == nil {
		// The client may not have heard yet that it lost the pipe.
		c.box.Drops.Add(drop.PipeClosed)
		return c.stray(now, len(body))
	}
	if data.Delivery != pipe.Reliable {
		return m.pipe.forwardUnreliable(now, m, data)
	}
	if err := m.meter.charge(data.Cost(), 1); err != nil {
		return err
	}
	expelled, err := m.pipe.forwardReliable(now, m, data)
	for _, e := range expelled {
		c.expel(now, e.member, e.cause)
	}
	return err
}

// Tick applies the rules that depend on time, and says when it is next due.
func (c *Conn) Tick(now time.Time) (next time.Time, err error) {
	c.hub.Expire(now)
	var few [8]*member
	members := few[:0]
	c.mu.Lock()
	for _, m := range c.members {
		members = append(members, m)
	}
	streams := slices.Collect(maps.Values(c.streams))
	if c.pruneLeaving(); len(c.members)+len(c.leaving) > 0 {
		c.usedAt = now
	}
	unused := now.Sub(c.usedAt)
	c.mu.Unlock()

	if unused >= JoinTimeout {
		cause := pipe.ErrJoinTimeout.Errorf("no pipe was joined within %v: send Join right after Hello", JoinTimeout)
		cause.Temporary = true
		return now, cause
	}
	wait := min(tickInterval, JoinTimeout-unused)
	if len(streams) > 0 {
		for _, m := range members {
			m.pipe.mu.Lock()
			m.levelStreams(now, false)
			m.pipe.mu.Unlock()
		}
	}
	for _, e := range streams {
		if e.meter.tick(now) {
			wait = min(wait, throttleInterval)
		}
	}
	for _, m := range members {
		m.pipe.retryPairs(now)
		m.expireAssembly(now, assemblyLife)
		if m.meter.tick(now) {
			wait = min(wait, throttleInterval)
		}
		if m.delaysOthers(now) {
			c.expel(now, m, errFarBehind)
		} else if m.out.Lag(now, uint64(MinDrainRate*DrainPeriod/time.Second)) >= DrainPeriod {
			cause := pipe.ErrSlowReceiver.Errorf("under %d bytes a second were taken for %v while reliable data waited: "+
				"keep reading the pipe's events, and check the link", MinDrainRate, DrainPeriod)
			cause.Temporary = true // only the client knows whether its game or its link was to blame
			if c.hub.lose(now, m, cause.Reason) {
				m.tellEnded(cause)
				c.noteStalled(m)
			}
		}
	}
	if wait == tickInterval {
		wait -= time.Duration(now.UnixNano()) % tickGrid
	}
	return now.Add(wait), nil
}

// mayReturn are the reasons for which a connection's members are away, and have not left.
var mayReturn = []pipe.Reason{pipe.ErrConnectionLost, pipe.ErrTimeout, pipe.ErrShutdown, pipe.ErrLimitReached, pipe.ErrSlowReceiver}

// Close takes the connection out of all its pipes. No Handle or Tick may run beside it or after it.
func (c *Conn) Close(now time.Time, reason pipe.Reason) {
	c.mu.Lock()
	channels := slices.Sorted(maps.Keys(c.members))
	c.mu.Unlock()
	for _, channel := range channels {
		if m := c.member(channel); m != nil && slices.Contains(mayReturn, reason) {
			c.hub.lose(now, m, reason)
		} else if m != nil {
			c.hub.remove(now, m, reason)
		}
	}
	c.box.Abandon()
	c.hub.connections.Add(-1)
}

func (c *Conn) expel(now time.Time, m *member, cause *pipe.Error) {
	if c.hub.remove(now, m, cause.Reason) {
		m.tellEnded(cause)
	}
}

func (c *Conn) member(channel uint64) *member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.members[channel]
}

func (c *Conn) attach(m *member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.app, c.player = m.Match.App, m.Player
	c.members[m.channel] = m
	c.reconnects = max(c.reconnects, m.record.admitted-1)
}

func (c *Conn) detach(now time.Time, m *member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.members, m.channel)
	c.usedAt = now
}

func (c *Conn) pruneLeaving() {
	c.leaving = slices.DeleteFunc(c.leaving, func(m *member) bool { return m.meter.confirmed.Load() })
}
