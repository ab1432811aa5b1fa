package frame

import (
	"encoding/binary"
	"math/bits"

	"github.com/culvert/culvert/pipe"
)

const (
	// MaxPartSize is the most payload in one frame. Longer messages go in parts, so others can pass between.
	MaxPartSize = 16 << 10
	// PartOverhead is the credit that a reliable frame costs beyond its payload, so empty ones are not free.
	PartOverhead = 64
	// MinWindow is the least credit that a channel may start with.
	MinWindow = 4 << 10
)

const (
	flagDelivery = 0b011
	flagMore     = 0b100
	flagLarge    = 0b1000
	flagCounted  = 0b10000
	flagNotice   = 0b100000 // on any but a reliable message, this is Open
	flagLevel    = 0b1000000
)

// Data is a message, or one part of a message.
type Data struct {
	Channel  uint64
	Delivery pipe.Delivery
	// More is set on every part but the last.
	More bool
	// Large is set on the parts of an unreliable or sequenced message that travels in the ordered stream.
	Large bool
	// Notice is set on a reliable message that is not the game's: a Sync if it is Counted, and otherwise news of a loss.
	Notice bool
	// Seq counts a sender's unreliable messages, and apart from them its sequenced ones, from 1. With [CanResume],
	// reliable ones have numbers too.
	Seq uint64
	// Counted is set on the way to a relay, on an unreliable or sequenced message that must leave no gap in the numbers
	// of those who do not get it. Each member in its Route is followed by the count of messages addressed to that member,
	// who gets the number Broadcasts plus that count. Seq then counts Counted messages alone. In a reliable message
	// each member is followed by its whole number.
	Counted    bool
	Broadcasts uint64
	// Open is set on a Counted unreliable or sequenced message that is a broadcast, and lists those whom no direct path reaches.
	Open bool
	// Level is how loud an unreliable or sequenced message is, on the way to a relay. It is 0 if there is none.
	Level uint8
	// Route holds the recipients on the way to the relay, where none means all, and the sender on the way out.
	Route   Route
	Payload []byte
}

// Cost is the credit that a reliable frame uses.
func (f *Data) Cost() int { return len(f.Payload) + PartOverhead }

// Size is the length of the whole frame.
func (f *Data) Size() int {
	body := f.bodySize()
	return 1 + uintSize(uint64(body)) + body
}

func (f *Data) bodySize() int {
	size := uintSize(f.Channel) + 1 + uintSize(f.Seq) + uintSize(uint64(len(f.Route))) + len(f.Route) + len(f.Payload)
	if f.Counted {
		size += uintSize(f.Broadcasts)
	}
	if f.Level != 0 {
		size++
	}
	return size
}

func (f *Data) Append(b []byte) []byte {
	b = append(b, byte(TypeData))
	b = binary.AppendUvarint(b, uint64(f.bodySize()))
	b = binary.AppendUvarint(b, f.Channel)
	b = append(b, byte(f.Delivery)|byte(bit(f.More, flagMore)|bit(f.Large, flagLarge)|bit(f.Counted, flagCounted)|
		bit(f.Notice || f.Open, flagNotice)|bit(f.Level != 0, flagLevel)))
	b = binary.AppendUvarint(b, f.Seq)
	if f.Counted {
		b = binary.AppendUvarint(b, f.Broadcasts)
	}
	if f.Level != 0 {
		b = append(b, f.Level)
	}
	b = binary.AppendUvarint(b, uint64(len(f.Route)))
	b = append(b, f.Route...)
	return append(b, f.Payload...)
}

// ParseData parses a Data's body, without allocating.
func ParseData(body []byte) (Data, error) {
	r := reader{rest: body}
	channel, flags := r.uint(), r.uint()
	f := Data{
		Channel:  channel,
		Delivery: pipe.Delivery(flags & flagDelivery),
		More:     flags&flagMore != 0,
		Large:    flags&flagLarge != 0,
		Counted:  flags&flagCounted != 0,
		Notice:   flags&flagNotice != 0,
		Seq:      r.uint(),
	}
	if f.Counted {
		f.Broadcasts = r.uint()
	}
	reliable := f.Delivery == pipe.Reliable
	if !reliable {
		f.Open, f.Notice = f.Notice, false
	}
	if flags&flagLevel != 0 {
		level := r.uint()
		if f.Level = uint8(level); reliable || level == 0 || level > pipe.MaxLevel {
			r.fail()
		}
	}
	f.Route = r.bytes()
	f.Payload = r.rest
	route := reader{rest: f.Route}
	for len(route.rest) > 0 {
		if route.uint(); f.Counted && (!f.Notice || route.more()) { // a Sync from a relay names its sender alone
			route.uint()
		}
	}
	if route.failed || flags >= flagLevel<<1 || f.Delivery > pipe.Sequenced || f.Notice && f.More || f.Open && !f.Counted ||
		reliable && f.Large || f.More && !reliable && !f.Large || len(f.Payload) > MaxPartSize {
		r.fail()
	}
	return f, r.err("Data")
}

// Route is a list of member numbers, as it stands on the wire.
type Route []byte

// Add returns the route with one more member.
func (r Route) Add(member uint64) Route { return binary.AppendUvarint(r, member) }

// Next splits off the first member of a route that is not empty.
func (r Route) Next() (member uint64, rest Route) {
	member, n := binary.Uvarint(r)
	return member, r[n:]
}

// Cut splits the route after as many members as fit in size bytes, and at least one. Each keeps its count, if any.
func (r Route) Cut(size int, counted bool) (head, rest Route) {
	for rest = r; len(rest) > 0; {
		_, next := rest.Next()
		if counted {
			_, next = next.Next()
		}
		if len(rest) < len(r) && len(r)-len(next) > size {
			break
		}
		rest = next
	}
	return r[:len(r)-len(rest)], rest
}

func uintSize(v uint64) int { return (bits.Len64(v|1) + 6) / 7 }
