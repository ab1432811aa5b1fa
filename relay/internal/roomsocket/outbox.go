package roomsocket

import (
	"time"

	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/internal/util/counter"
	"github.com/culvert/culvert/internal/util/fifo"
)

// The unreliable queue takes what arrives in one burst. Age is what usually empties it.
const (
	maxUnreliableBytes    = 128 << 10
	maxUnreliableMessages = 1024
)

// outbox is what waits for the writer. The room bounds the reliable part, by its count of packets.
type outbox struct {
	drops *counter.ByReason[dropReason]

	reliable fifo.Queue[[]byte]
	packets  int // of those, and of what is left of the one being written
	writing  int // the second part of that

	unreliable      fifo.Queue[timedMessage]
	unreliableBytes int
	unreliableTurn  bool
}

type timedMessage struct {
	message []byte
	queued  time.Time
}

func (o *outbox) pushReliable(message []byte) {
	o.reliable.Push(message)
	o.packets += litenet.Packets(len(message))
}

func (o *outbox) pushUnreliable(now time.Time, message []byte) {
	for o.unreliable.Len() == maxUnreliableMessages || o.unreliable.Len() > 0 && o.unreliableBytes+len(message) > maxUnreliableBytes {
		o.popUnreliable()
		o.drops.Add(dropQueueFull)
	}
	o.unreliable.Push(timedMessage{message, now})
	o.unreliableBytes += len(message)
}

func (o *outbox) popUnreliable() []byte {
	message := o.unreliable.Pop().message
	o.unreliableBytes -= len(message)
	return message
}

// dropOlder drops the unreliable messages that were queued before a time.
func (o *outbox) dropOlder(than time.Time) {
	for o.unreliable.Len() > 0 && o.unreliable.Front().queued.Before(than) {
		o.popUnreliable()
		o.drops.Add(dropStale)
	}
}

// pop returns nil if nothing can go. The two kinds take turns, so that neither starves the other.
func (o *outbox) pop(withUnreliable bool) []byte {
	switch {
	case withUnreliable && o.unreliable.Len() > 0 && (o.unreliableTurn || o.reliable.Len() == 0):
		o.unreliableTurn = false
		return o.popUnreliable()
	case o.reliable.Len() > 0:
		message := o.reliable.Pop()
		o.writing, o.unreliableTurn = litenet.Packets(len(message)), true
		return message
	}
	o.unreliableTurn = false
	return nil
}

// wrote takes the bytes that are left of the latest message.
func (o *outbox) wrote(left int) {
	packets := 0
	if left > 0 {
		packets = min(litenet.Packets(left), o.writing)
	}
	o.packets -= o.writing - packets
	o.writing = packets
}

func (o *outbox) discard() { *o = outbox{drops: o.drops} }
