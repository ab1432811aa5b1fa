package hub

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
)

// This file is for recipients that a sender does not know it has: those who are hidden from it, or who overhear it.

// maxUnseenBacklog leaves room for the senders whom the recipient can slow.
const maxUnseenBacklog = outbox.MaxBehind / 2

// addUnseen gives a reliable message a recipient that must not show in its sender's credit or acknowledgements. So that
// recipient cannot slow the sender, and loses the message if it is far behind.
func (m *member) addUnseen(now time.Time, to *member, number uint64) {
	if to.out.Backlog() < maxUnseenBacklog && m.conn.pressure() < highPressure {
		delete(to.missed, m.Player)
		m.sending.unseen = append(m.sending.unseen, recipient{to.membership, number})
		return
	}
	to.conn.box.Drops.Add(drop.Backlog)
	to.miss(now, m)
}

// miss gives one gap event for a run of a sender's messages.
func (m *member) miss(now time.Time, from *member) {
	if m.resumes && !m.missed[from.Player] {
		if m.missed == nil || len(m.missed) >= MaxMembers {
			m.missed = map[string]bool{}
		}
		m.missed[from.Player] = true
		m.tellLost(now, from.Player)
	}
}

// pushUnseen queues a copy of a part that is charged to the app, and not to the sender.
func (m *member) pushUnseen(now time.Time, data frame.Data) {
	if len(m.sending.unseen) == 0 {
		return
	}
	message := outbox.NewMessage(data, nil)
	message.SetSenderID(m.asID)
	message.Charge(now, m.conn.sent.Parent, len(m.sending.unseen))
	for _, to := range m.sending.unseen {
		to.current.bytes.Received += uint64(len(data.Payload))
		to.current.out.PushReliable(now, m.Player, message, to.numberOnWire(), false)
	}
	message.Pushed(now, false)
	message.Release(now)
}

// appendOverhearers adds those who get an unreliable message to a list that does not name them.
func (p *pipeState) appendOverhearers(now time.Time, to []*member, from *member, data *frame.Data, repeat bool) []*member {
	n := &from.numbering[data.Delivery]
	add := func(m *member) {
		if !repeat && !m.gone && m.stamp != p.stamp && m.permits(from) {
			if m.stamp = p.stamp; data.Counted && !data.Open {
				n.shiftFor(m, 1)
			}
			to = from.offer(now, to, m, data, n.addressed[m].count)
		}
	}
	for _, m := range p.overhearers {
		add(m)
	}
	if data.Open {
		for _, m := range p.members[p.visible:] {
			add(m)
		}
	}
	return to
}

var repeatSeed = maphash.MakeSeed()

// recent are the hashes of a sender's last few messages to lists. Their numbers alone would let it hide one behind another.
type recent struct {
	hashes [4]uint64
	next   int
}

// isRepeat reports whether a frame only carries another stretch of a message's list.
func (r *recent) isRepeat(data *frame.Data) bool {
	hash := maphash.Bytes(repeatSeed, data.Payload) + data.Seq<<2 + uint64(data.Delivery)
	if slices.Contains(r.hashes[:], hash) {
		return true
	}
	r.hashes[r.next], r.next = hash, (r.next+1)%len(r.hashes)
	return false
}
