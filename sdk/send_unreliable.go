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

func (s *seat) sendUnreliable(now time.Time, m Message) {
	recipients, sent := s.named(m.To), &s.sent[m.Delivery]
	if m.To != nil && len(recipients) == 0 {
		return
	}
	data := frame.Data{Channel: s.channel, Delivery: m.Delivery, Payload: m.Data, Large: len(m.Data) > pipe.MaxPacketPayload}
	if m.Delivery == pipe.Sequenced {
		if data.Large {
			s.largeAt = now
		}
		data.Large = now.Sub(s.largeAt) < followTime
	}
	if m.To == nil || !s.conn.can(frame.CanCount) {
		sent.broadcasts++
	} else {
		for _, to := range recipients {
			to.addressed[m.Delivery]++
		}
	}
	switch data.Seq = sent.broadcasts; {
	case m.To != nil:
		s.sendToList(now, data, recipients)
	case s.relayLacksCounts || slices.ContainsFunc(s.pairs, (*peer).isDirect):
		s.recipients = slices.AppendSeq(recipients, maps.Values(s.peers))
		s.sendToList(now, data, s.recipients)
	default:
		s.push(now, data, nil)
	}
}

// sendToList gives each recipient the message by one path, so that a change of path cannot double it.
func (s *seat) sendToList(now time.Time, data frame.Data, recipients []*peer) {
	s.pushDirect(now, data, recipients)
	if sent := &s.sent[data.Delivery]; s.conn.can(frame.CanCount) {
		sent.counted++
		data.Counted, data.Broadcasts, data.Seq = true, data.Seq, sent.counted
	}
	s.route = s.route[:0]
	for _, to := range recipients {
		if to.isDirect() {
			continue
		}
		if s.route = s.route.Add(to.number); data.Counted {
			s.route = s.route.Add(to.addressed[data.Delivery])
		}
	}
	// A small message is repeated for each stretch of its list that fits the packet beside it.
	const longerLengths = 2 // a route can add a byte to its own length and to the frame's
	room := frame.MaxDatagramFill - data.Size() - longerLengths
	if data.Large {
		room = len(s.route)
	}
	for route := s.route; len(route) > 0; {
		data.Route, route = route.Cut(room, data.Counted)
		s.push(now, data, nil)
	}
}
