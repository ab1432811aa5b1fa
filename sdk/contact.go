package sdk

import (
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/util/fifo"
)

// contact is what a pipe knows of another member's reliable messages, on any connection and any relay.
type contact struct {
	grant        uint64    // 0 if the member cannot resume
	missingSince time.Time // when this pipe came to a relay that the member has yet to reach
	parts        []byte    // of an unfinished message

	// The member is owed this pipe's broadcasts above since. Addressed is the number of the last message to it.
	since, addressed uint64
	// It has been sent again what it was owed up to that serial, in that membership of this pipe's.
	replayedTo, replayedIn uint64

	// These are for its broadcasts and for its addressed messages, by the lowest bit of their numbers.
	last, base [2]uint64 // the highest number received, and the highest that was never owed
	filtered   [2]bool   // some after the last may have been withheld on purpose
	syncing    bool      // its Sync has yet to come
	reported   bool      // a gap has been, since then
}

func newContact(intro frame.MemberJoined) *contact {
	return &contact{
		grant: intro.Grant, since: intro.Yours, addressed: 1,
		base: [2]uint64{intro.Theirs, 1}, filtered: [2]bool{intro.Sync, intro.Sync},
	}
}

// returnsIn reports whether a new id is the same member's. One who has come and gone during an outage is listed as away.
func (c *contact) returnsIn(intro frame.MemberJoined) bool {
	return c.grant != 0 && c.grant == intro.Grant && (intro.Sync || intro.Away)
}

// lacks reports whether a message up to that number is missing. A relay loses none unannounced, so only a replay can show that.
func (c *contact) lacks(number uint64) bool {
	kind := number & 1
	return c.syncing && !c.filtered[kind] && number > max(c.last[kind], c.base[kind])
}

// maxDeparted is a whole pipe.
const maxDeparted = 1024

// departed are the contacts of members who have left, and may be back with the same grant.
type departed struct {
	byPlayer map[string]*contact
	order    fifo.Queue[departure]
}

type departure struct {
	player string
	*contact
}

func (d *departed) add(m *peer) {
	if d.byPlayer == nil {
		d.byPlayer = map[string]*contact{}
	}
	if d.order.Len() == maxDeparted {
		if oldest := d.order.Pop(); d.byPlayer[oldest.player] == oldest.contact {
			delete(d.byPlayer, oldest.player)
		}
	}
	d.byPlayer[m.Player], m.parts = m.contact, nil
	d.order.Push(departure{m.Player, m.contact})
}

// recall returns the contact of a member who is back, or a new one.
func (d *departed) recall(intro frame.MemberJoined) *contact {
	c := d.byPlayer[intro.Player]
	if delete(d.byPlayer, intro.Player); c == nil || !c.returnsIn(intro) {
		return newContact(intro)
	}
	c.since = intro.Yours
	return c
}
