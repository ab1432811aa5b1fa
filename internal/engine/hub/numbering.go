package hub

import "github.com/culvert/culvert/internal/engine/frame"

// numbering gives each recipient an unbroken series of one sender's messages of one delivery: the sender's broadcasts
// so far, plus its messages addressed to that recipient. So a gap is a loss, and never shows what went to others.
type numbering struct {
	broadcasts uint64 // the highest number on a frame that was not counted
	addressed  map[*member]addressed
	// The least number that a large message may have, on a plain frame and on a counted one.
	nextLarge, nextCountedLarge uint64
}

// addressed is the count of messages addressed to one recipient. It has been rising from before since the sender's
// broadcast numbered after.
type addressed struct{ count, before, after uint64 }

// number returns what a recipient knows a message by, and whether a later one overtook it on its way to the relay.
// The count is the recipient's in the route of a counted frame.
func (n *numbering) number(data *frame.Data, to *member, count uint64) (seq uint64, overtaken bool) {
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
