package roomsocket

import (
	"net/netip"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/relay/blitz"
)

// These make a conn a room.Link. Backlogs are in LiteNetLib's packets, so that one limit means the same on both.

func (c *conn) Admit(asHost bool) {
	c.admitted, c.asHost = true, asHost
	if asHost {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.memory.Protect()
	}
}

func (c *conn) Send(channel blitz.Channel, head, body []byte) error {
	message := slices.Concat(head, body)
	c.mu.Lock()
	if c.reason != "" {
		c.mu.Unlock()
		return litenet.ErrClosed
	}
	grew := false
	if channel == blitz.Reliable {
		c.outbox.pushReliable(message)
		grew = c.reportQueue()
	} else {
		c.outbox.pushUnreliable(time.Now(), message)
	}
	c.mu.Unlock()
	c.wakeWriter.Raise()
	if grew {
		c.server.config.Memory.Shed()
	}
	return nil
}

func (c *conn) Backlog() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outbox.packets
}

func (c *conn) NotifyBelow(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notifyBelow = n
	c.wakeOwner.Raise()
}

func (c *conn) Pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paused = true
}

func (c *conn) Resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paused = false
	c.wakeOwner.Raise()
	c.wakeReader.Raise()
}

func (c *conn) Close(final []byte) { c.endWith(reasonClosed, final) }

func (c *conn) Addr() netip.AddrPort { return c.addr }
