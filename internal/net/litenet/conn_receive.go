package litenet

import (
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

// receiveControl takes a valid packet of a kind that counts only as a datagram of its own. It returns false for the
// other kinds.
func (c *conn) receiveControl(now time.Time, packet wire.Packet, out *packer) bool {
	switch kind := packet.Kind(); {
	case kind <= wire.Pong || kind == wire.Merged:
		return false
	case kind == wire.Disconnect:
		c.receiveDisconnect(packet, out)
	case kind == wire.ShutdownOk && c.state == disconnecting:
		c.end(ReasonLocal)
	case kind == wire.MtuCheck:
		if c.hear(now, packet) {
			out.alone(wire.AppendMtuOk(out.blank(), packet))
		}
	case c.env.isClient && kind == wire.PeerNotFound && len(packet) == 1:
		out.alone(wire.AppendResume(out.blank(), c.identity))
	case c.env.isClient && packet.IsResumeRefusal():
		if c.answered || now.Sub(c.heardAt) >= acceptGrace {
			c.end(ReasonPeerNotFound)
		}
	default:
		c.env.drops.Add(dropUnexpected)
	}
	return true
}

// hear says whether a packet belongs to this connection, and if so takes it as a sign of life.
func (c *conn) hear(now time.Time, packet wire.Packet) bool {
	if packet.Number() != c.identity.Number {
		c.env.drops.Add(dropOldConnection)
		return false
	}
	if !c.answered {
		c.proof.credit *= amplification
	}
	c.heardAt, c.answered = now, true
	return c.state <= draining
}

// receive takes a valid packet that may have come inside a Merged. It returns an unreliable or sequenced message,
// borrowed from the packet. Reliable messages come from nextMessage.
func (c *conn) receive(now time.Time, packet wire.Packet) (mode Mode, message []byte, ok bool) {
	if !c.hear(now, packet) {
		return 0, nil, false
	}
	switch packet.Kind() {
	case wire.Unreliable:
		return Unreliable, packet.Body(), c.admits(packet.Body())
	case wire.Channeled, wire.ReliableMerged:
		if packet.Channel() == wire.ChannelSequenced {
			return Sequenced, packet.Body(), c.isNewest(packet) && c.admits(packet.Body())
		}
		c.receiveReliable(now, packet)
	case wire.Ack:
		c.receiveAck(now, packet)
	case wire.Ping:
		if c.beginUnreliable(wire.PongSize) {
			c.unreliable.bytes = wire.AppendPong(c.unreliable.bytes, c.identity.Number, packet.Seq(), now)
		}
	case wire.Pong:
		c.receivePong(now, packet)
	default: // including a Merged inside a Merged
		c.env.drops.Add(dropUnexpected)
	}
	return 0, nil, false
}

// admits says whether a message may be delivered, and ends the connection if it is too large.
func (c *conn) admits(message []byte) bool {
	if len(message) > c.maxMessageSize {
		c.abort(ReasonTooLarge)
	}
	return !c.closure.discarding
}

func (c *conn) isNewest(packet wire.Packet) bool {
	switch seq := packet.Seq(); {
	case packet.Kind() != wire.Channeled || packet.Fragmented() || !seq.Valid():
		c.env.drops.Add(dropMalformed)
	case seq.Since(c.sequencedIn) <= 0:
		c.env.drops.Add(dropSuperseded)
	default:
		c.sequencedIn = seq
		return true
	}
	return false
}

func (c *conn) receiveReliable(now time.Time, packet wire.Packet) {
	// A closing connection goes on acknowledging, so that a peer that is closing too need not wait.
	for c.closure.discarding && c.receiver.ready() {
		c.receiver.pop().release()
	}
	if packet.Channel() != wire.ChannelOrdered {
		c.env.drops.Add(dropUnknownChannel)
	} else if !c.receiver.accept(now, packet) {
		c.env.drops.Add(dropOutOfWindow)
		if c.holdingBack() {
			c.receiver.ackAt = now // the library ignores the repeat, and our client learns that it is being heard
		}
	}
}

func (c *conn) receiveAck(now time.Time, packet wire.Packet) {
	switch bitmap, ok := packet.Bitmap(); {
	case packet.Channel() != wire.ChannelOrdered:
		c.env.drops.Add(dropUnknownChannel)
	case !ok:
		c.env.drops.Add(dropMalformed)
	case c.env.isClient && c.sender.start.Since(packet.Seq()) == wire.Window:
		c.sender.waitingSince = time.Time{} // the server has all that it will take for now, which is no stall
	default:
		c.sender.acknowledge(now, packet.Seq(), bitmap, &c.rtt)
	}
}

// deliverable says whether nextMessage has anything to look at. The end of a connection overrides a pause, since
// what is held has been acknowledged.
func (c *conn) deliverable() bool {
	return (len(c.entries) > 0 || c.receiver.ready()) && !c.closure.discarding && (!c.paused || c.state == ended)
}

// nextMessage returns the next reliable message, which is borrowed until the next call. Call it until it has none.
func (c *conn) nextMessage(now time.Time) (message []byte, ok bool) {
	for {
		c.reclaim()
		if !c.deliverable() {
			c.assembly.retryAt = time.Time{}
			return nil, false
		}
		if !c.reserveAssembly(now) {
			return nil, false
		}
		if message, ok = c.unpack(now); ok && c.admits(message) {
			return message, true
		}
	}
}

// reclaim takes back what the previous message was borrowed from.
func (c *conn) reclaim() {
	if len(c.entries) == 0 {
		c.unpacking.release()
		c.unpacking, c.entries = nil, nil
	}
	if c.assembly.complete() {
		c.assembly.discard(&c.memory)
	}
}

// unpack consumes one entry or one packet, which may or may not yield a message.
func (c *conn) unpack(now time.Time) (message []byte, ok bool) {
	if len(c.entries) > 0 {
		if message, c.entries, ok = wire.NextEntry(c.entries); !ok {
			c.env.drops.Add(dropMalformed)
		}
		return message, ok
	}
	c.unpacking = c.receiver.pop()
	switch packet := c.unpacking.data; {
	case packet.Kind() == wire.ReliableMerged:
		c.entries = packet.Body()
	case !packet.Fragmented():
		return packet.Body(), true
	default:
		if reason := c.addFragment(now, packet); reason != "" {
			c.abort(reason)
		} else if c.assembly.complete() {
			return c.assembly.message.bytes, true
		}
	}
	return nil, false
}
