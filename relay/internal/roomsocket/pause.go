package roomsocket

import (
	"bytes"
	"time"

	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/relay/blitz"
)

// maxHeld is LiteNetLib's window. Up to that many packets are read during a pause, so that the unreliable data and the
// pongs behind them still flow. Then the reader stops, and TCP holds the sender back.
const maxHeld = 64

// holding needs c.mu.
func (c *conn) holding() bool { return c.paused || c.held.Len() > 0 }

// hold keeps a reliable message for later, if there is a pause or its backlog.
func (r *reader) hold(message []byte) (held bool) {
	r.mu.Lock()
	if held = r.holding(); held {
		r.held.Push(bytes.Clone(message))
		r.heldPackets += litenet.Packets(len(message))
	}
	r.mu.Unlock()
	if held {
		r.await(func() bool { return r.heldPackets < maxHeld })
	}
	return held
}

// await stops reading until ready, which is called with r.mu held. It returns false if the connection ends first.
func (r *reader) await(ready func() bool) bool {
	began := time.Now()
	for !r.listenIf(ready) {
		select {
		case <-r.wakeReader:
		case <-time.After(memory.RetryInterval): // nobody announces free memory
		case <-r.ending:
			return false
		}
	}
	if now := time.Now(); now.Sub(began) > maxWait {
		r.staleUntil = now
		r.mu.Lock()
		defer r.mu.Unlock()
		r.flight.pingedAt = time.Time{}
		r.wakeWriter.Raise()
	}
	return true
}

func (r *reader) listenIf(ready func() bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readerWaits = !ready()
	return !r.readerWaits
}

// deliverHeld goes on until the next pause or, as the connection ends, through it. A message stays in the queue until
// it has been delivered, so that the reader cannot overtake it.
func (c *conn) deliverHeld() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.held.Len() > 0 && (!c.paused || c.reason != "") {
		message := *c.held.Front()
		c.mu.Unlock()
		c.deliver(blitz.Reliable, message)
		c.mu.Lock()
		c.heldPackets -= litenet.Packets(len(c.held.Pop()))
		c.wakeReader.Raise()
	}
}
