package hub

import (
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/pipe"
)

// refusalInterval spaces Refused frames, so that refusing a flood is not a flood.
const refusalInterval = time.Second

var errMayNotSend = pipe.ErrNotPermitted.Errorf(
	`this member is muted, or its ticket says "send": false: ask the game server`)

// forwardUnreliable returns an error if the sender must lose its connection.
func (p *pipeState) forwardUnreliable(now time.Time, from *member, data frame.Data) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if from.gone {
		from.conn.box.Drops.Add(drop.PipeClosed)
		return nil
	}
	from.bytes.Sent += uint64(len(data.Payload))
	most := pipe.MaxPacketPayload
	if data.Large {
		var whole bool
		if data, whole = from.assemble(now, data); !whole {
			return nil
		}
		most = pipe.MaxUnreliableSize
	}
	switch {
	case !from.allowed.Send:
		from.refuse(now, drop.NotPermitted)
	case len(data.Payload) > most:
		from.refuse(now, drop.TooLarge)
	case !from.meter.allowUnreliable(now, len(data.Payload)):
		from.refuse(now, drop.OverRate)
	case from.conn.takesOthersMemory():
		from.conn.box.Drops.Add(drop.Backlog)
		return nil
	case from.numbering[data.Delivery].isOvertaken(&data):
		from.conn.box.Drops.Add(drop.Superseded)
		return nil
	default:
		from.noteLevel(now, data.Level)
		p.recipients = p.appendRecipients(now, p.recipients[:0], from, &data)
		from.fanOut(now, data, p.recipients)
		clear(p.recipients)
		return nil
	}
	return from.waste(now, len(data.Payload))
}

// assemble joins a large message's parts, which is what lets each recipient's queue drop whole messages.
func (m *member) assemble(now time.Time, part frame.Data) (_ frame.Data, whole bool) {
	if !m.large.Continues(part) {
		m.largeAt = now
	}
	before := m.large.Size()
	data, whole := m.large.Add(part)
	if grown := m.large.Size() - before; grown != 0 {
		m.conn.sent.Add(grown)
	}
	if !whole {
		if m.conn.takesOthersMemory() {
			m.freeAssembly()
		}
		return data, false
	}
	if !m.numbering[data.Delivery].rises(&data) {
		m.conn.box.Drops.Add(drop.Superseded)
		return data, false
	}
	return data, true
}

// appendRecipients adds each member that the route names and that takes the sender's messages, once.
func (p *pipeState) appendRecipients(now time.Time, to []*member, from *member, data *frame.Data) []*member {
	route := data.Route
	if len(route) == 0 && !data.Counted {
		for _, m := range p.members {
			if !m.gone && m.permits(from) {
				to = from.offer(now, to, m, data, 0)
			}
		}
		return to
	}
	p.stamp++
	repeat := (len(p.overhearers) > 0 || p.visible < len(p.members)) && from.recent.isRepeat(data)
	for len(route) > 0 {
		var number, count uint64
		if number, route = route.Next(); data.Counted {
			count, route = route.Next()
		}
		switch m := p.connected(number); {
		case m == nil || m.stamp == p.stamp || !m.permits(from):
		case repeat && m.hearing == pipe.HearEverything: // it has overheard the first stretch
			if m.stamp = p.stamp; data.Counted && !data.Open {
				from.numbering[data.Delivery].withhold(data, m, count)
			}
		default:
			m.stamp = p.stamp
			to = from.offer(now, to, m, data, count)
		}
	}
	return p.appendOverhearers(now, to, from, data, repeat)
}

// offer adds a recipient that permits the sender, unless its list or louder speakers keep the message from it.
func (m *member) offer(now time.Time, to []*member, recipient *member, data *frame.Data, count uint64) []*member {
	if recipient.sees(m) && (data.Level == 0 || recipient.Loudest == 0 || recipient.picks(now, m)) {
		recipient.count = count
		return append(to, recipient)
	}
	m.numbering[data.Delivery].withhold(data, recipient, count)
	return to
}

// fanOut stamps the sender on one shared copy of the data, and queues that for each recipient.
func (m *member) fanOut(now time.Time, data frame.Data, to []*member) {
	stamped := data
	stamped.Route, stamped.Counted, stamped.Open, stamped.Level = m.asSender, false, false, 0
	message := outbox.NewMessage(stamped, nil)
	message.Charge(now, &m.conn.sent, len(to))
	for _, recipient := range to {
		switch seq, overtaken := m.numbering[data.Delivery].number(&data, recipient, recipient.count); {
		case data.Large && recipient.conn.capabilities&frame.CanJoinParts == 0:
			recipient.conn.box.Drops.Add(drop.TooLarge)
		case overtaken && data.Delivery == pipe.Sequenced:
			recipient.conn.box.Drops.Add(drop.Superseded)
		default:
			recipient.bytes.Received += uint64(len(data.Payload))
			recipient.out.Push(now, m.Player, message, seq)
		}
	}
	message.Release(now)
}

// countRefusal reports whether it is time to tell the member of one.
func (m *member) countRefusal(now time.Time, reason drop.Reason) bool {
	m.conn.box.Drops.Add(reason)
	due := now.Sub(m.refusedAt) >= refusalInterval
	if due {
		m.refusedAt = now
	}
	return due
}

// refuse counts a message that the member should not have sent, and now and then tells it.
func (m *member) refuse(now time.Time, reason drop.Reason) {
	if !m.countRefusal(now, reason) {
		return
	}
	var cause *pipe.Error
	switch reason {
	case drop.TooLarge:
		cause = pipe.ErrTooLarge.Errorf(
			"an unreliable or sequenced message is at most %d bytes, or %d in one frame: split it, or send it reliably",
			pipe.MaxUnreliableSize, pipe.MaxPacketPayload)
	case drop.OverRate:
		m.conn.hub.limits.Refused.By(limitflag.BytesPerSecond)
		cause = pipe.ErrRateLimited.Errorf(
			"over %d bytes a second: send less, or raise the ticket's bytesPerSecond or the relay's --%s",
			m.BytesPerSecond, limitflag.BytesPerSecond)
	default:
		cause = errMayNotSend
	}
	outbox.Control(m.conn.box, frame.Refused{Channel: m.channel, Cause: cause})
}
