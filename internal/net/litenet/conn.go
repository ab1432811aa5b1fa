package litenet

import (
	"cmp"
	"time"

	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/net/litenet/wire"
	"github.com/culvert/culvert/internal/util/counter"
	"github.com/culvert/culvert/internal/util/deadline"
)

const (
	// maxUnreliableQueue bounds the bytes that wait for the next transmit, which is seldom a millisecond away.
	maxUnreliableQueue = 256 << 10
)

// environment is what the connections of one server, or the one of a client, have in common.
type environment struct {
	isClient       bool
	timeout        time.Duration
	maxMessageSize int
	maxUnadmitted  int // the limit on a message until Peer.Admit; zero for maxMessageSize
	budget         *memory.Budget
	drops          counter.ByReason[dropReason]
}

func newEnvironment(isClient bool, timeout time.Duration, maxMessageSize int, budget *memory.Budget) *environment {
	return &environment{
		isClient:       isClient,
		timeout:        cmp.Or(timeout, defaultTimeout),
		maxMessageSize: cmp.Or(maxMessageSize, defaultMaxMessageSize),
		budget:         budget,
	}
}

// newClientEnvironment has a budget that only ever holds its one protected connection.
func newClientEnvironment() *environment {
	return newEnvironment(true, defaultTimeout, defaultMaxMessageSize, memory.NewBudget(0, defaultMaxMessageSize, nil))
}

type state uint8

const (
	open          state = iota
	draining            // closing, and waiting for reliable data to be acknowledged
	disconnecting       // closing, and waiting for ShutdownOk
	ended
)

// conn is one connection's protocol. Its caller serialises all calls, and follows any that may have changed something
// with transmit, as it does when the deadline comes.
type conn struct {
	env      *environment
	identity wire.Identity
	state    state

	maxMessageSize int
	memory         memory.Share

	proof addressProof

	sender       sender
	unreliable   *buffer // packets to send once, as the entries of a Merged
	sequencedOut wire.Seq

	receiver    receiver
	sequencedIn wire.Seq
	paused      bool
	unpacking   *heldPacket // the packet that the latest message is borrowed from
	entries     []byte      // what is left of it
	assembly    assembly

	rtt      roundTrip
	heardAt  time.Time
	answered bool // something has been heard since the handshake
	pingedAt time.Time
	ping     wire.Seq
	pongOwed bool

	closure closure
}

func newConn(now time.Time, env *environment, identity wire.Identity) conn {
	c := conn{env: env, identity: identity, heardAt: now, memory: memory.Share{Budget: env.budget}}
	c.maxMessageSize = min(cmp.Or(env.maxUnadmitted, env.maxMessageSize), env.maxMessageSize)
	if c.proof.confirmed = env.isClient; env.isClient {
		c.memory.Protect()
	} else {
		c.challenge()
	}
	return c
}

func (c *conn) send(mode Mode, head, body []byte) error {
	size := len(head) + len(body)
	switch {
	case c.state != open:
		return ErrClosed
	case mode == Reliable && size <= maxReliableSize:
		c.sender.enqueue(c.identity.Number, head, body)
		return nil
	case headerSize(mode)+size > maxLonePacket:
		return ErrTooLarge
	case !c.beginUnreliable(headerSize(mode) + size):
		return nil // lost, as it might have been on the way
	}
	b := c.unreliable.bytes
	if mode == Sequenced {
		c.sequencedOut = c.sequencedOut.Add(1)
		b = wire.AppendChanneled(b, wire.Channeled, c.identity.Number, c.sequencedOut, wire.ChannelSequenced)
	} else {
		b = wire.AppendStart(b, wire.Unreliable, c.identity.Number)
	}
	c.unreliable.bytes = append(append(b, head...), body...)
	return nil
}

// beginUnreliable starts an entry for a packet of this size, unless the queue is full.
func (c *conn) beginUnreliable(size int) bool {
	if c.unreliable == nil {
		c.unreliable = newBuffer()
	}
	if len(c.unreliable.bytes)+size > maxUnreliableQueue {
		c.env.drops.Add(dropQueueFull)
		return false
	}
	c.unreliable.bytes = wire.AppendEntryHeader(c.unreliable.bytes, size)
	return true
}

// transmit acts on the time, and sends all that is due.
func (c *conn) transmit(now time.Time, out *packer) {
	c.expire(now)
	if c.maySpeak() && c.state <= draining {
		if !c.proof.confirmed {
			out.rationed = &c.proof
			c.transmitPing(now, out) // first, as its answer ends the rationing
		}
		// Reliable data goes first, so that news of a player is not overtaken by that player's traffic.
		c.sender.transmit(now, &c.rtt, out)
		c.transmitUnreliable(out)
		c.transmitPing(now, out)
		c.receiver.transmit(now, c.paused, c.identity.Number, out)
		out.flush()
		out.rationed = nil
	}
	if c.state != open {
		c.transmitClose(now, out)
	}
}

func (c *conn) transmitUnreliable(out *packer) {
	if c.unreliable == nil {
		return
	}
	entries := c.unreliable.bytes
	for packet, rest, ok := wire.NextEntry(entries); ok; packet, rest, ok = wire.NextEntry(rest) {
		if !out.afford(len(packet)) {
			if len(entries) < len(c.unreliable.bytes) {
				c.unreliable.bytes = append(c.unreliable.bytes[:0], entries...)
			}
			return
		}
		out.add(packet)
		entries = rest
	}
	c.unreliable.release()
	c.unreliable = nil
}

// deadline is when transmit is next due if nothing else happens. It holds until the next call of another method.
func (c *conn) deadline() time.Time {
	if c.state >= disconnecting {
		return c.closure.nextStep
	}
	at := deadline.Earlier(c.closure.nextStep, c.assembly.retryAt)
	at = deadline.Earlier(at, deadline.Earlier(c.silentAt(), c.stalledAt()))
	if c.maySpeak() {
		at = deadline.Earlier(at, c.pingAt())
		at = deadline.Earlier(at, deadline.Earlier(c.sender.resendAt, c.receiver.ackAt))
	}
	return at
}

// discard returns the memory of a connection that has ended.
func (c *conn) discard() {
	c.sender.discard()
	c.receiver.discard()
	c.assembly.discard(&c.memory)
	c.unreliable.release()
	c.unpacking.release()
	c.unreliable, c.unpacking, c.entries = nil, nil, nil
}
