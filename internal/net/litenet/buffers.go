package litenet

import (
	"sync"
	"time"

	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/net/litenet/wire"
)

// Connections borrow memory only while they have something to hold, so that an idle one is small.
var (
	packetPool = sync.Pool{New: func() any { return new(heldPacket) }}
	bufferPool = sync.Pool{New: func() any { return new(buffer) }}
)

// heldPacket is a reliable packet that waits to be acknowledged, or to be delivered.
type heldPacket struct {
	data wire.Packet // within storage

	// For the sender.
	weight int // what it adds to the backlog
	sends  int
	serial int64 // the place of its latest send among all of the connection's
	sentAt time.Time

	storage [wire.MaxDatagram]byte
}

func newHeldPacket() *heldPacket {
	p := packetPool.Get().(*heldPacket)
	p.data, p.weight, p.sends = p.storage[:0], 0, 0
	return p
}

func (p *heldPacket) release() {
	if p != nil {
		packetPool.Put(p)
	}
}

// maxPooledBuffer keeps one huge message from pinning its memory in the pool.
const maxPooledBuffer = memory.Unreserved

type buffer struct{ bytes []byte }

func newBuffer() *buffer { return bufferPool.Get().(*buffer) }

func (b *buffer) release() {
	if b != nil && cap(b.bytes) <= maxPooledBuffer {
		b.bytes = b.bytes[:0]
		bufferPool.Put(b)
	}
}
