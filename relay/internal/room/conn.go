package room

import (
	"encoding"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/control/roomkey"
	"github.com/culvert/culvert/relay/blitz"
)

type role uint8

const (
	roleNone role = iota
	roleHost
	roleClient
	roleCandidate // offered the role of host, and off the client list
	roleGone      // closed or closing; its messages are ignored
)

// Conn is a room's end of one connection. Calls of its methods must not overlap.
type Conn struct {
	registry *Registry
	link     Link
	room     atomic.Pointer[room] // set once, with its role

	// The registry's lock guards these.
	roleless timeout
	failures int
	key      *roomkey.Verifier // nil unless it has announced one

	// These change under the registry's lock and, once there is a room, the room's too.
	role        role
	id          int32 // of a client
	participant Participant

	// The room's lock guards these.
	limiter *rate.Limiter // of a client
	share   int           // its packets in the host's backlog
	paused  bool
}

// Accept adds a connection with no role.
func (g *Registry) Accept(now time.Time, link Link) *Conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := &Conn{registry: g, link: link}
	g.schedule(&c.roleless, now.Add(g.limits.RoleTimeout), func(time.Time) { c.close("role_timeout", nil) })
	return c
}

// Handle takes one message, which is borrowed until it returns. The mode is the channel that it came on.
func (c *Conn) Handle(now time.Time, mode blitz.Channel, message []byte) {
	g := c.registry
	var handle func(*Conn, time.Time, []byte)
	switch blitz.TypeOf(message) {
	case blitz.TypeData:
		c.forward(now, mode, message)
		return
	case blitz.TypeHostRegister:
		handle = (*Conn).register
	case blitz.TypeClientJoin:
		handle = (*Conn).join
	case blitz.TypeHostClaim:
		handle = (*Conn).claim
	case blitz.TypeHostPromotionAck:
		handle = (*Conn).acknowledge
	case blitz.TypeKick:
		handle = (*Conn).kick
	case roomkey.MessageType:
		handle = (*Conn).announceKey
	default:
		g.drops.Add(dropUnknownType)
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.expire(now); c.role == roleGone {
		g.drops.Add(dropWrongRole)
		return
	}
	handle(c, now, message)
}

// Closed takes the connection out of its room, once its link has ended.
func (c *Conn) Closed(now time.Time, reason string) {
	c.registry.mu.Lock()
	defer c.registry.mu.Unlock()
	was := c.role
	if was == roleGone {
		return
	}
	r := c.room.Load()
	if r == nil {
		c.retire(reason)
		return
	}
	r.locked(func() {
		c.retire(reason)
		switch was {
		case roleHost:
			r.loseHost(now)
		case roleClient:
			r.loseClient(now, c)
		default:
			r.withdrawOffer(now)
		}
	})
}

func (c *Conn) announceKey(_ time.Time, message []byte) {
	if c.hasRole(roleNone) && c.key == nil {
		c.key = roomkey.NewVerifier(message)
	}
}

// Each request checks its format before its sender's role, as the original does.

func (c *Conn) register(_ time.Time, message []byte) {
	var request blitz.HostRegister
	if request.Parse(message) != nil || request.MaximumClients == 0 {
		c.refuse(blitz.ErrInvalidMaximumClients)
		return
	}
	if !c.hasRole(roleNone) {
		return
	}
	r, err := c.registry.add(request.MaximumClients, false)
	if err != nil {
		c.refuse(blitz.ErrUnknown)
		return
	}
	r.locked(func() { r.addHost(c, r.newParticipant(c)) })
}

func (c *Conn) join(now time.Time, message []byte) {
	var request blitz.ClientJoin
	if request.Parse(message) != nil || !wellFormedCode(request.RoomCode) {
		c.refuse(blitz.ErrRoomNotFound)
		return
	}
	if !c.hasRole(roleNone) {
		return
	}
	switch r := c.registry.find(request.RoomCode); {
	case r == nil:
		c.refuse(blitz.ErrRoomNotFound)
	case r.full():
		c.refuse(blitz.ErrRoomFull)
	default:
		r.locked(func() { r.addClient(now, c) })
	}
}

func (c *Conn) claim(_ time.Time, message []byte) {
	var request blitz.HostClaim
	if request.Parse(message) != nil {
		c.refuse(blitz.ErrInvalidHostClaim)
		return
	}
	if !c.hasRole(roleNone) {
		return
	}
	switch r := c.registry.find(request.RoomCode); {
	case r == nil:
		c.refuse(blitz.ErrRoomNotFound)
	case r.offer == nil || !r.offer.token.matches(request.ClaimToken):
		c.refuse(blitz.ErrInvalidHostClaim)
	default:
		r.locked(func() { r.addHost(c, r.closeOffer("claimed", nil)) })
	}
}

func (c *Conn) acknowledge(_ time.Time, message []byte) {
	var request blitz.HostPromotionAck
	if request.Parse(message) != nil {
		c.registry.drops.Add(dropMalformed)
		return
	}
	if !c.hasRole(roleCandidate) {
		return
	}
	r := c.room.Load()
	if c.registry.find(request.RoomCode) != r || !r.offer.token.matches(request.ClaimToken) {
		c.registry.drops.Add(dropUnknownTarget)
		return
	}
	r.locked(func() { c.close("promoted", nil) }) // the transports wait for this before they claim
}

func (c *Conn) kick(now time.Time, message []byte) {
	var request blitz.Kick
	if request.Parse(message) != nil {
		c.registry.drops.Add(dropMalformed)
	} else if c.hasRole(roleHost) && !c.room.Load().kick(now, request.ClientID) {
		c.registry.drops.Add(dropUnknownTarget)
	}
}

// hasRole counts the message as dropped if its sender has another role.
func (c *Conn) hasRole(want role) bool {
	if c.role != want {
		c.registry.drops.Add(dropWrongRole)
	}
	return c.role == want
}

// refuse answers with an error that leaves the connection open, unless it has had too many. One that has a
// role is then ignored instead, as closing it would end its game.
func (c *Conn) refuse(code blitz.ErrorCode) {
	switch c.failures++; {
	case c.failures < c.registry.limits.MaxFailedJoins:
		c.send(blitz.Error{Code: code})
	case c.role == roleNone:
		c.close("failed_joins", blitz.Error{Code: code})
	default:
		c.registry.drops.Add(dropMalformed)
	}
}

func (c *Conn) enter(r *room, as role, participant Participant) {
	c.registry.cancel(&c.roleless)
	c.role, c.participant = as, participant
	c.room.Store(r)
	c.link.Admit(as == roleHost)
}

// retire makes the connection's further messages count for nothing. The caller tidies its room.
func (c *Conn) retire(reason string) {
	c.registry.cancel(&c.roleless)
	c.role = roleGone
	c.registry.closes[reason]++
	if r := c.room.Load(); r != nil {
		c.registry.log.Debug("left a room", "room", r.code, "client", c.id, "reason", reason)
	} else {
		c.registry.log.Debug("connection with no room ended", "reason", reason)
	}
}

// close retires the connection and hangs up, after a final message if there is one.
func (c *Conn) close(reason string, final encoding.BinaryAppender) {
	c.retire(reason)
	c.link.Close(encode(final))
}

func (c *Conn) send(control encoding.BinaryAppender) {
	_ = c.link.Send(blitz.Reliable, encode(control), nil) // it fails only on a link whose end is about to be reported
}

func encode(control encoding.BinaryAppender) []byte {
	if control == nil {
		return nil
	}
	b, _ := control.AppendBinary(nil) // the relay's own codes and tokens always fit
	return b
}
