package frame

import "github.com/culvert/culvert/pipe"

// Assembly joins the parts of one sender's large unreliable and sequenced messages. The zero value is ready.
type Assembly struct {
	message Data
	open    bool
	tooLong bool
}

// Add takes a part, and returns the whole message with its last. That is borrowed until the next call.
// A part of another message discards an unfinished one, which its sender has given up.
func (a *Assembly) Add(part Data) (_ Data, whole bool) {
	m := &a.message
	if !a.open || part.Delivery != m.Delivery || part.Seq != m.Seq {
		*m = Data{
			Channel: part.Channel, Delivery: part.Delivery, Large: true, Seq: part.Seq,
			Route: append(m.Route[:0], part.Route...), Payload: m.Payload[:0],
		}
		a.tooLong = false
	}
	// One part past the limit is kept, so that the caller sees a message that is too large.
	if !a.tooLong {
		m.Payload = append(m.Payload, part.Payload...)
		a.tooLong = len(m.Payload) > pipe.MaxUnreliableSize
	}
	a.open = part.More
	return *m, !part.More
}
