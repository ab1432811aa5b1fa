package litenet

import (
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
	"github.com/culvert/culvert/internal/util/deadline"
)

const (
	// A client always pings, since only a packet of its own can reveal that its address has changed.
	clientPingInterval = time.Second
	// A server pings a client that has gone quiet, and otherwise only to keep the round trip time fresh.
	serverPingInterval = 2 * time.Second
	rttLifetime        = 10 * time.Second

	// unconfirmedTimeout outlasts a client's 5.5 s of requests and its first few pings.
	unconfirmedTimeout = 10 * time.Second
	// The C# server accepts a peer before it lists it, so for a moment it may disown a quick client's packets.
	acceptGrace = 250 * time.Millisecond
)

func (c *conn) pingAt() time.Time {
	if !c.proof.confirmed {
		return c.challengeAt()
	}
	if c.pingedAt.IsZero() {
		return c.heardAt
	}
	if c.env.isClient {
		return c.pingedAt.Add(min(clientPingInterval, c.env.timeout/4))
	}
	interval := min(serverPingInterval, c.env.timeout/4)
	wanted := deadline.Earlier(c.heardAt.Add(interval), c.rtt.sampledAt.Add(rttLifetime))
	if allowed := c.pingedAt.Add(interval); allowed.After(wanted) {
		return allowed
	}
	return wanted
}

func (c *conn) transmitPing(now time.Time, out *packer) {
	if deadline.Reached(now, c.pingAt()) {
		c.ping, c.pingedAt, c.pongOwed = c.ping.Add(1), now, true
		c.proof.notePing()
		out.add(wire.AppendPing(out.blank(), c.identity.Number, c.ping))
	}
}

func (c *conn) receivePong(now time.Time, packet wire.Packet) {
	c.proof.judge(c.ping.Since(packet.Seq()))
	if c.pongOwed && packet.Seq() == c.ping {
		c.pongOwed = false
		c.rtt.sample(now, c.pingedAt)
	}
}

func (c *conn) silentAt() time.Time {
	if !c.maySpeak() {
		return c.heardAt.Add(min(unconfirmedTimeout, c.env.timeout))
	}
	return c.heardAt.Add(c.env.timeout)
}

// stalledAt is when to give up on reliable data in either direction, as on a path that passes only small packets.
func (c *conn) stalledAt() time.Time {
	since := deadline.Earlier(c.sender.waitingSince, c.assembly.waitingSince)
	if since.IsZero() {
		return since
	}
	return since.Add(c.env.timeout)
}

// holdingBack says whether the peer's reliable data waits for us.
func (c *conn) holdingBack() bool { return c.paused || !c.assembly.retryAt.IsZero() }

func (c *conn) expire(now time.Time) {
	if c.holdingBack() { // the wait is of our own making
		c.assembly.waitingSince = time.Time{}
	} else if c.assembly.message != nil && c.assembly.waitingSince.IsZero() {
		c.assembly.waitingSince = now
	}
	switch {
	case c.state > draining:
	case deadline.Reached(now, c.silentAt()):
		c.end(ReasonTimeout)
	case deadline.Reached(now, c.stalledAt()):
		// A peer that vanishes in the middle of a transfer has timed out, even if the stall is noticed first.
		if now.Sub(c.heardAt) > c.env.timeout/2 {
			c.end(ReasonTimeout)
		} else {
			c.hangUp(ReasonStalled)
		}
	}
}
