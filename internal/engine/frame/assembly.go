package frame

import (
	"math/bits"
	"sync"

	"github.com/culvert/culvert/pipe"
)

// Assembly joins the parts of one sender's large unreliable and sequenced messages. The zero value is ready.
type Assembly struct {
	message Data
	open    bool
	tooLong bool
	givenUp bool
}

// Add takes a part, and returns the whole message with its last. That is borrowed until the next call.
// A part of another message discards an unfinished one, which its sender has given up.
func (a *Assembly) Add(part Data) (_ Data, whole bool) {
	m := &a.message
	if !a.Continues(part) {
		*m = Data{
			Channel: part.Channel, Delivery: part.Delivery, Large: true, Seq: part.Seq,
			Counted: part.Counted, Broadcasts: part.Broadcasts, Open: part.Open, Level: part.Level,
			Route: append(m.Route[:0], part.Route...), Payload: m.Payload[:0],
		}
		a.tooLong, a.givenUp = false, false
	}
	// One part past the limit is kept, so that the caller sees a message that is too large.
	if !a.tooLong && !a.givenUp {
		if need := len(m.Payload) + len(part.Payload); need > cap(m.Payload) {
			grown := append(takeBuffer(need), m.Payload...)
			recycle(m.Payload)
			m.Payload = grown
		}
		m.Payload = append(m.Payload, part.Payload...)
		a.tooLong = len(m.Payload) > pipe.MaxUnreliableSize
	}
	a.open = part.More
	return *m, !part.More && !a.givenUp
}

// Continues reports whether the part belongs to an unfinished message.
func (a *Assembly) Continues(part Data) bool {
	return a.open && part.Delivery == a.message.Delivery && part.Seq == a.message.Seq && part.Counted == a.message.Counted
}

// Size is the memory that it holds, which it keeps between messages.
func (a *Assembly) Size() int { return cap(a.message.Payload) + cap(a.message.Route) }

// Free gives up that memory, and reports whether a message was unfinished. The rest of that one is ignored.
func (a *Assembly) Free() (unfinished bool) {
	unfinished = a.open && !a.givenUp
	recycle(a.message.Payload)
	a.message.Payload, a.message.Route, a.givenUp = nil, nil, true
	return unfinished
}

// buffers are by the power of two that they hold. Without them, messages that are begun and given up would keep the
// collector running.
var buffers [bits.UintSize]sync.Pool

func takeBuffer(size int) []byte {
	power := bits.Len(uint(size - 1))
	if buffer, ok := buffers[power].Get().(*[]byte); ok {
		return (*buffer)[:0]
	}
	return make([]byte, 0, 1<<power)
}

func recycle(buffer []byte) {
	if cap(buffer) > 0 {
		buffers[bits.Len(uint(cap(buffer)-1))].Put(&buffer)
	}
}
