package room

import (
	"time"

	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/relay/blitz"
)

// minBurst lets the largest packet through at any rate.
const minBurst = 2048

func (c *Conn) forward(now time.Time, mode blitz.Channel, message []byte) {
	r := c.room.Load()
	if r == nil {
		c.registry.drops.Add(dropWrongRole)
		return
	}
	var overrun []*Conn
	r.mu.Lock()
	r.traffic.In += uint64(len(message))
	switch c.role {
	case roleHost:
		overrun = r.fromHost(mode, message)
	case roleClient:
		r.fromClient(now, c, mode, message)
	default:
		c.registry.drops.Add(dropWrongRole)
	}
	r.mu.Unlock()
	if overrun != nil {
		r.closeOverrun(now, overrun)
	}
}

// accepts counts the drop if Data is malformed, or came in a mode that is not its channel's.
func (r *room) accepts(parseErr error, channel, mode blitz.Channel) bool {
	switch {
	case parseErr != nil:
		r.registry.drops.Add(dropMalformed)
	case channel != mode:
		r.registry.drops.Add(dropWrongChannel)
	default:
		return true
	}
	return false
}

// fromHost returns the clients that are too far behind to be sent a reliable message.
func (r *room) fromHost(mode blitz.Channel, message []byte) (overrun []*Conn) {
	var data blitz.HostData
	if err := data.Parse(message); !r.accepts(err, data.Channel, mode) {
		return nil
	}
	targets := r.clients
	if data.ClientID != blitz.AllClients {
		i, found := r.findClient(data.ClientID)
		if !found {
			r.registry.drops.Add(dropUnknownTarget)
			return nil
		}
		targets = r.clients[i : i+1]
	}
	header, _ := blitz.ClientData{Channel: mode}.AppendBinary(r.header[:0])
	limits := &r.registry.limits
	for _, c := range targets {
		switch backlog := c.link.Backlog(); {
		case mode == blitz.Reliable && backlog+litenet.Packets(len(header)+len(data.Payload)) > limits.CloseBacklog:
			overrun = append(overrun, c)
		case mode != blitz.Reliable && backlog >= limits.DropBacklog:
			r.registry.drops.Add(dropBacklog)
		default:
			r.pass(c, mode, header, data.Payload)
		}
	}
	return overrun
}

// fromClient never closes the host for its backlog, whose cause is the clients. Each answers for its own share.
func (r *room) fromClient(now time.Time, c *Conn, mode blitz.Channel, message []byte) {
	var data blitz.ClientData
	switch err := data.Parse(message); {
	case !r.accepts(err, data.Channel, mode):
	case r.host == nil:
		r.registry.drops.Add(dropNoHost)
	case mode != blitz.Reliable && !c.limiter.AllowN(now, len(message)):
		r.registry.drops.Add(dropOverRate)
	default:
		header, _ := blitz.HostData{ClientID: c.id, Channel: mode}.AppendBinary(r.header[:0])
		if mode == blitz.Reliable {
			r.pass(r.host, mode, header, data.Payload)
			r.addShare(c, litenet.Packets(len(header)+len(data.Payload)))
		} else if r.overShare(c) {
			r.registry.drops.Add(dropBacklog)
		} else {
			r.pass(r.host, mode, header, data.Payload)
		}
	}
}

func (r *room) pass(to *Conn, mode blitz.Channel, header, payload []byte) {
	if to.link.Send(mode, header, payload) != nil {
		r.registry.drops.Add(dropUnsendable)
	} else {
		r.traffic.Out += uint64(len(header) + len(payload))
	}
}

func (r *room) closeOverrun(now time.Time, clients []*Conn) {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	r.locked(func() {
		for _, c := range clients {
			if c.role == roleClient {
				c.close("backlog", nil)
				r.loseClient(now, c)
			}
		}
	})
}
