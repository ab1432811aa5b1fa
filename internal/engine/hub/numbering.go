package hub

import (
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// numbering gives each recipient an unbroken series of one sender's messages of one delivery: the sender's broadcasts
// so far, plus its messages addressed to that recipient. So a gap is a loss, and never shows what went to others.
type numbering struct {
	broadcasts uint64 // the highest number on a frame that was not counted
	counted    uint64 // the highest on one that was
	addressed  map[*member]addressed
	// shift is how many messages a recipient has overheard, less those that its list or louder speakers kept from it.
	shift map[*member]int64
	// The least number that a large message may have, on a plain frame and on a counted one.
	nextLarge, nextCountedLarge uint64
}

// addressed is the count of messages addressed to one recipient. It has been rising from before since the sender's
// broadcast numbered after.
type addressed struct{ count, before, after uint64 }

// number returns what a recipient knows a message by, and whether a later one overtook it on its way to the relay.
// The count is the recipient's in the route of a counted frame.
func (n *numbering) number(data *frame.Data, to *member, count uint64) (seq uint64, overtaken bool) {
	seq, overtaken = n.unshifted(data, to, count)
	if shift := n.shift[to]; shift != 0 {
		seq = uint64(min(max(int64(seq)+shift, 1), frame.MaxUint))
	}
	return seq, overtaken
}

// withhold closes the gap that a message would leave in a member's numbers.
func (n *numbering) withhold(data *frame.Data, from *member, count uint64) {
	if data.Counted {
		n.unshifted(data, from, count)
	}
	n.shiftFor(from, -1)
}

func (n *numbering) shiftFor(m *member, by int64) {
	if n.shift == nil {
		n.shift = map[*member]int64{}
	}
	n.shift[m] += by
}

// isOvertaken is for sequenced messages to lists, which one who overhears them all must get in order too.
func (n *numbering) isOvertaken(data *frame.Data) bool {
	if !data.Counted || data.Delivery != pipe.Sequenced {
		return false
	}
	n.counted = max(n.counted, data.Seq)
	return data.Seq < n.counted && !data.Large
}

func (n *numbering) unshifted(data *frame.Data, to *member, count uint64) (seq uint64, overtaken bool) {
	a := n.addressed[to]
	if !data.Counted {
		n.broadcasts = max(n.broadcasts, data.Seq)
		if count, overtaken = a.count, data.Seq <= a.after && a.count > 0; overtaken {
			count = a.before
		}
		return min(data.Seq+count, frame.MaxUint), overtaken
	}
	broadcasts := data.Broadcasts
	if count > a.count {
		broadcasts = max(broadcasts, n.broadcasts) // a broadcast that overtook it has taken its number
	}
	if broadcasts > a.after {
		a.before, a.after = a.count, broadcasts
	}
	if a.count = max(a.count, count); n.addressed == nil {
		n.addressed = map[*member]addressed{}
	}
	n.addressed[to] = a
	return min(broadcasts+count, frame.MaxUint), data.Broadcasts < n.broadcasts
}

// rises reports whether a large message is numbered above the last. A recipient would join it to an earlier one of
// the same number whose end was dropped.
func (n *numbering) rises(data *frame.Data) bool {
	next := &n.nextLarge
	if data.Counted {
		next = &n.nextCountedLarge
	}
	rises := data.Seq >= *next
	*next = max(*next, data.Seq+1)
	return rises
}
