package sdk

import (
	"maps"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// followTime is how long small sequenced messages take the path of a large one. As datagrams they would
// overtake it, and a keyframe would be discarded for the small frame after it.
const followTime = time.Second

// series numbers what is sent with one delivery. A member's number for a message is the broadcasts so far plus the
// messages addressed to that member, so that it sees no gap for what went to others.
type series struct{ broadcasts, counted uint64 }

func (ch *channel) sendUnreliable(now time.Time, m Message) {
	recipients, sent := ch.named(m), &ch.sent[m.Delivery]
	if m.To != nil && len(recipients) == 0 {
		return
	}
	data := frame.Data{Channel: ch.id, Delivery: m.Delivery, Payload: m.Data, Large: len(m.Data) > pipe.MaxPacketPayload}
	hasRoles := ch.conn.can(frame.CanHaveRoles)
	if hasRoles {
		data.Level = uint8(m.Level)
	}
	if m.Delivery == pipe.Sequenced {
		if data.Large {
			ch.largeAt = now
		}
		data.Large = now.Sub(ch.largeAt) < followTime
	}
	if m.To == nil || !ch.conn.can(frame.CanCount) {
		sent.broadcasts++
	} else {
		for _, to := range recipients {
			to.counts[m.Delivery]++
		}
	}
	switch data.Seq = sent.broadcasts; {
	case m.To != nil:
		ch.sendToList(now, data, recipients)
	case ch.relayLacksCounts || slices.ContainsFunc(ch.pairs, (*peer).isDirect):
		ch.recipients = slices.AppendSeq(recipients, maps.Values(ch.peers))
		data.Open = hasRoles && ch.conn.can(frame.CanCount)
		ch.sendToList(now, data, ch.recipients)
	default:
		ch.out.Send(now, data, nil)
	}
}

// sendToList gives each recipient the message by one path, so that a change of path cannot double it.
func (ch *channel) sendToList(now time.Time, data frame.Data, recipients []*peer) {
	ch.pushDirect(now, data, recipients)
	if sent := &ch.sent[data.Delivery]; ch.conn.can(frame.CanCount) {
		sent.counted++
		data.Counted, data.Broadcasts, data.Seq = true, data.Seq, sent.counted
	}
	ch.route = ch.route[:0]
	for _, to := range recipients {
		if to.isDirect() {
			continue
		}
		if ch.route = ch.route.Add(to.number); data.Counted {
			ch.route = ch.route.Add(to.counts[data.Delivery])
		}
	}
	if len(ch.route) == 0 && data.Counted && ch.conn.can(frame.CanHaveRoles) {
		ch.out.Send(now, data, nil) // for spectators, since no player may know whether there are any
	}
	// A small message is repeated for each stretch of its list that fits the packet beside it.
	const longerLengths = 2 // a route can add a byte to its own length and to the frame's
	room := frame.MaxDatagramFill - data.Size() - longerLengths
	if data.Large {
		room = len(ch.route)
	}
	for route := ch.route; len(route) > 0; {
		data.Route, route = route.Cut(room, data.Counted)
		ch.out.Send(now, data, nil)
	}
}
