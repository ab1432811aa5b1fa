package litenet

import (
	"bytes"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

const (
	drainTimeout = 500 * time.Millisecond

	// Game transports close their socket without a ShutdownOk, so it is not waited for long.
	disconnectInterval = 200 * time.Millisecond
	disconnectTries    = 5

	maxDisconnectData = MTU - wire.DisconnectHeader - 1
)

// closure is the progress of a connection's end.
type closure struct {
	discarding bool      // nothing more is delivered
	tries      int       // Disconnects still to send
	final      []byte    // their data
	nextStep   time.Time // the end of draining, or the next try

	reason Reason
	data   []byte // from the peer's Disconnect
}

// close begins an orderly end. Disconnect is outside the reliable stream and makes the peer discard what it has not
// delivered, so it waits for the acks. The final message travels both ways, as each kind of transport reads only one.
func (c *conn) close(final []byte) {
	c.closure.discarding = true
	if c.state != open {
		return
	}
	if len(final) > 0 && len(final) <= maxReliableSize {
		c.sender.enqueue(c.identity.Number, nil, final)
	}
	c.state, c.closure.tries = draining, disconnectTries
	if len(final) <= maxDisconnectData {
		c.closure.final = bytes.Clone(final)
	}
}

// end ends the connection without a packet. Whatever finishes a close that we began counts as that close.
func (c *conn) end(reason Reason) {
	if c.state == ended {
		return
	}
	if c.state != open && reason != ReasonShutdown {
		reason = ReasonLocal
	}
	c.state, c.closure.reason, c.closure.tries = ended, reason, 0
}

// hangUp ends the connection with one Disconnect. If that is lost, a client learns the same from PeerNotFound.
func (c *conn) hangUp(reason Reason) {
	if c.state != ended {
		c.end(reason)
		c.closure.tries = 1
	}
}

// abort is hangUp for a stream that has lost a message, so that nothing after it may be delivered.
func (c *conn) abort(reason Reason) {
	if !c.closure.discarding {
		c.closure.discarding = true
		c.hangUp(reason)
	}
}

func (c *conn) receiveDisconnect(packet wire.Packet, out *packer) {
	if packet.Number() != c.identity.Number || packet.ConnectTime() != c.identity.ConnectTime {
		c.env.drops.Add(dropOldConnection)
		return
	}
	c.end(ReasonRemote)
	c.closure.data = bytes.Clone(packet.Body())
	out.alone(wire.AppendStart(out.blank(), wire.ShutdownOk, 0))
}

func (c *conn) transmitClose(now time.Time, out *packer) {
	end := &c.closure
	if c.state == draining {
		if end.nextStep.IsZero() {
			end.nextStep = now.Add(drainTimeout)
		}
		if !c.sender.idle() && now.Before(end.nextStep) {
			return
		}
		c.state, end.nextStep = disconnecting, now
	}
	switch {
	case c.state == disconnecting && now.Before(end.nextStep):
	case end.tries == 0:
		c.end(ReasonLocal)
	default:
		end.tries--
		end.nextStep = now.Add(disconnectInterval)
		c.transmitDisconnect(out)
	}
}

func (c *conn) transmitDisconnect(out *packer) {
	packet := wire.AppendDisconnect(out.blank(), c.identity.Number, c.identity.ConnectTime, c.closure.final)
	if !c.proof.confirmed {
		if len(packet) > c.proof.credit {
			packet = packet[:wire.DisconnectHeader]
		}
		if len(packet) > c.proof.credit {
			return
		}
		c.proof.credit -= len(packet)
	}
	out.alone(packet)
}
