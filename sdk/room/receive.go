package room

import (
	"bytes"
	"math"
	"time"

	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay/blitz"
)

// Message implements litenet.Session. What is malformed, unknown or not meant for the role is ignored.
func (c *connection) Message(_ time.Time, mode litenet.Mode, message []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || mode != litenet.Reliable && blitz.TypeOf(message) != blitz.TypeData {
		return
	}
	switch farewell := c.farewell(message); {
	case farewell != nil:
		c.end(farewell)
	case c.role == roleNone || c.role == roleClaimant:
		c.receiveAnswer(message)
	case c.role == roleClient:
		c.receiveAsClient(mode, message)
	case c.role == roleHost:
		c.receiveAsHost(mode, message)
	}
	if mode == litenet.Reliable && c.inbox.Full() {
		c.peer.Pause()
	}
}

func (c *connection) receiveAnswer(message []byte) {
	var created blitz.RoomCreated
	switch {
	case created.Parse(message) == nil:
		c.code, c.hostToken = string(created.RoomCode), string(created.HostToken)
		if c.role == roleClaimant {
			c.emit(Event{Kind: EventPromoted})
		}
		c.assume(roleHost)
	case c.role == roleClaimant:
	case new(blitz.JoinSuccess).Parse(message) == nil:
		c.assume(roleClient)
	default:
		c.receiveOffer(message)
	}
}

func (c *connection) assume(granted role) {
	c.role = granted
	if !wait.IsClosed(c.entered) {
		close(c.entered)
	}
}

func (c *connection) receiveAsClient(mode litenet.Mode, message []byte) {
	var data blitz.ClientData
	switch {
	case data.Parse(message) == nil:
		c.deliver(0, mode, data.Channel, data.Payload)
	case new(blitz.HostUnavailable).Parse(message) == nil:
		c.setHostAway(true, EventHostUnavailable)
	case new(blitz.HostAvailable).Parse(message) == nil:
		c.setHostAway(false, EventHostAvailable)
	default:
		c.receiveOffer(message)
	}
}

// setHostAway reports only changes, as a relay repeats HostUnavailable for each candidate that it tries.
func (c *connection) setHostAway(away bool, kind EventKind) {
	if c.hostAway != away {
		c.hostAway = away
		c.emit(Event{Kind: kind})
		c.changed.Broadcast()
	}
}

// receiveOffer acknowledges a promotion. The claim waits for the relay's close, because Blitz Relay mishandles a
// claim that overtakes the acknowledgement.
func (c *connection) receiveOffer(message []byte) {
	var offer blitz.HostPromoted
	if offer.Parse(message) != nil {
		return
	}
	if c.config.DeclinePromotion {
		c.end(ErrPromotionDeclined)
		return
	}
	claim := blitz.HostClaim{RoomCode: bytes.Clone(offer.RoomCode), ClaimToken: bytes.Clone(offer.ClaimToken)}
	c.role, c.claim = roleCandidate, claim
	c.changed.Broadcast()
	if err := c.sendControl(blitz.HostPromotionAck(claim)); err != nil {
		c.end(err)
	}
}

func (c *connection) receiveAsHost(mode litenet.Mode, message []byte) {
	var (
		data         blitz.HostData
		connected    blitz.Connected
		disconnected blitz.Disconnected
	)
	switch {
	// Unreliable data can overtake its sender's Connected, or trail its Disconnected.
	case data.Parse(message) == nil && c.clients[data.ClientID]:
		c.deliver(data.ClientID, mode, data.Channel, data.Payload)
	case connected.Parse(message) == nil && !c.clients[connected.ClientID]:
		if len(c.clients) == math.MaxUint16 {
			c.end(pipe.ErrProtocol.Errorf("the relay announced more clients than a room can hold"))
			return
		}
		c.clients[connected.ClientID] = true
		c.emit(Event{Kind: EventConnected, From: connected.ClientID})
	case disconnected.Parse(message) == nil:
		c.forget(disconnected.ClientID)
	}
}

// forget reports a client's going, once.
func (r *Room) forget(id int32) {
	if r.clients[id] {
		delete(r.clients, id)
		r.emit(Event{Kind: EventDisconnected, From: id})
	}
}

// deliver relies on channels, modes and deliveries being numbered alike.
func (c *connection) deliver(from int32, mode litenet.Mode, channel blitz.Channel, payload []byte) {
	if channel == blitz.Channel(mode) {
		c.emit(Event{Kind: EventMessage, From: from, Data: bytes.Clone(payload), Delivery: pipe.Delivery(mode)})
	}
}
