package litenet

import (
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
	"github.com/culvert/culvert/internal/util/deadline"
	"github.com/culvert/culvert/internal/util/fifo"
)

const (
	// ackDelay lets an ack ride on a reply, well within the 25 ms after which the library resends.
	ackDelay = 5 * time.Millisecond
	// ackEvery packets are acknowledged without delay, so that a bulk sender's window keeps turning.
	ackEvery = 8
	// ackHold is how long acks wait in each pause of delivery. Acks for held packets would draw more than there is room
	// for, and those would wait out the sender's timer, however short the pause.
	ackHold = 20 * time.Millisecond
)

// receiver is the receiving half of the reliable ordered channel. It puts packets in order.
type receiver struct {
	held fifo.Queue[*heldPacket] // from next on, with nil for a gap; at most a window
	next wire.Seq

	// What an ack says. The base trails the highest sequence seen, and is unrelated to next.
	base   wire.Seq
	bitmap uint64

	unacked int
	ackAt   time.Time // zero when none is due
	// pausedAt is zero unless delivery is paused, and transmit has seen that.
	pausedAt time.Time
}

// accept takes a packet, and returns false if it is outside the window.
func (r *receiver) accept(now time.Time, packet wire.Packet) bool {
	seq := packet.Seq()
	place := seq.Since(r.next)
	if !seq.Valid() || place >= wire.Window || seq.Since(r.base) < 0 {
		return false
	}
	for seq.Since(r.base) >= wire.Window {
		r.bitmap &^= r.base.Bit()
		r.base = r.base.Add(1)
	}
	duplicate := r.bitmap&seq.Bit() != 0
	r.unacked++
	if duplicate || place != r.held.Len() || r.unacked >= ackEvery {
		r.ackAt = now // a repeat or a gap means loss, which the sender should hear of at once
	} else if r.ackAt.IsZero() {
		r.ackAt = now.Add(ackDelay)
	}
	if duplicate {
		return true
	}
	r.bitmap |= seq.Bit()
	for r.held.Len() <= place {
		r.held.Push(nil)
	}
	p := newHeldPacket()
	p.data = append(p.data, packet...)
	*r.held.At(place) = p
	return true
}

// resume has what was held acknowledged at once.
func (r *receiver) resume() {
	if !r.ackAt.IsZero() && !r.pausedAt.IsZero() {
		r.ackAt = r.pausedAt
	}
	r.pausedAt = time.Time{}
}

// ready says whether the next packet in order has arrived.
func (r *receiver) ready() bool { return r.held.Len() > 0 && *r.held.Front() != nil }

// pop hands over the packet that is ready, which opens the window by one.
func (r *receiver) pop() *heldPacket {
	r.next = r.next.Add(1)
	return r.held.Pop()
}

// transmit sends an ack if one is due, or is owed and can travel for free.
func (r *receiver) transmit(now time.Time, paused bool, number uint8, out *packer) {
	if paused && r.pausedAt.IsZero() {
		r.pausedAt = now
	}
	if held := r.pausedAt.Add(ackHold); paused && now.Before(held) {
		if r.unacked > 0 || !r.ackAt.IsZero() {
			r.ackAt = held
		}
		return
	}
	if deadline.Reached(now, r.ackAt) || r.unacked > 0 && out.hasRoom(wire.AckSize) {
		r.ackAt = time.Time{}
		if out.afford(wire.AckSize) {
			out.add(wire.AppendAck(out.blank(), number, r.base, r.bitmap))
			r.unacked = 0
		}
	}
}

func (r *receiver) discard() {
	for r.held.Len() > 0 {
		r.held.Pop().release()
	}
}
