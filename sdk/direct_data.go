package sdk

import (
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
)

// No relay stands on a direct path, so each end applies the relay's rules to both: it sends nothing to a member who
// may not receive, and takes nothing from one who may not send.

func (m *peer) isDirect() bool { return m.Path == PathDirect }

// pushDirect sends the data to those recipients that have a direct path, as the relay would have delivered it.
func (ch *channel) pushDirect(now time.Time, data frame.Data, recipients []*peer) {
	if !slices.ContainsFunc(recipients, (*peer).isDirect) {
		return
	}
	var sender [8]byte
	data.Route, data.Open, data.Level = frame.Route(sender[:0]).Add(ch.number), false, 0
	message := outbox.NewMessage(data, nil)
	for _, m := range recipients {
		if m.isDirect() && m.Permissions.Receive {
			count := m.counts[data.Delivery]
			m.pair.out.Push(now, "", message, data.Seq+count)
			ch.relayLacksCounts = ch.relayLacksCounts || count > 0
		}
	}
	message.Release(now)
}

// sender returns the member with the number, if the relay has paired it with the other end of the link.
func (ch *channel) sender(link *directLink, number uint64) *peer {
	if m := ch.peers[number]; m != nil && m.pair != nil && m.pair.link == link {
		return m
	}
	return nil
}

func (ch *channel) onDirectData(now time.Time, link *directLink, data frame.Data) {
	number, _ := data.Route.Next()
	from, limit := ch.sender(link, number), pipe.MaxPacketPayload
	if from == nil || !from.Permissions.Send || !ch.pipe.permissions.Receive {
		link.Outbox.Drops.Add(drop.NotPermitted)
		return
	}
	if data.Large {
		var whole bool
		if data, whole = from.pair.large.Add(data); !whole {
			return
		}
		limit = pipe.MaxUnreliableSize
	}
	if len(data.Payload) > limit {
		link.Outbox.Drops.Add(drop.TooLarge)
		return
	}
	data.Route, data.Payload = nil, slices.Clone(data.Payload)
	ch.onUnreliable(earlyData{data, number, now, PathDirect})
}

func (ch *channel) onDirectStreamOpen(link *directLink, f frame.StreamOpen) {
	from := ch.sender(link, f.Member)
	if from == nil {
		link.streams.refuse(f, errWithdrawn)
		return
	}
	open := slices.DeleteFunc(ch.directStreams(from), func(other *Stream) bool {
		return other.opener || wait.IsClosed(other.out.Flushed())
	})
	switch {
	case ch.mayStream(from, false) != nil:
		link.streams.refuse(f, errTakesNoStreams)
	case len(open) >= hub.MaxStreamsToOne:
		link.streams.refuse(f, pipe.ErrLimitReached.Errorf(
			"a player may have %d streams open to one member: close one first", hub.MaxStreamsToOne))
	default:
		ch.offer(link.streams, from, f)
	}
}

// mayStream says why there may be no stream between this member and another. The one that did not open it may
// always answer.
func (ch *channel) mayStream(other *peer, opening bool) *pipe.Error {
	opener, opened := other.Permissions, ch.pipe.permissions
	if opening {
		opener, opened = opened, opener
	}
	switch {
	case !opener.Send:
		return errMuted
	case !opened.Receive:
		return pipe.ErrRefused.Errorf("that member takes no streams from this one")
	}
	return nil
}

func (ch *channel) directStreams(m *peer) []*Stream {
	if m.pair.link == nil {
		return nil
	}
	return m.pair.link.streams.of(ch)
}

// closeForbiddenStreams follows a change in what any member may do.
func (ch *channel) closeForbiddenStreams(now time.Time) {
	for _, m := range ch.pairs {
		for _, stream := range ch.directStreams(m) {
			if refusal := ch.mayStream(m, stream.opener); refusal != nil {
				stream.abort(now, refusal, refusal)
			}
		}
	}
}
