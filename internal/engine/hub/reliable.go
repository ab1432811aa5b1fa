package hub

import (
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// A member that is [outbox.MaxBehind] may make others wait only while it takes MinPacingRate bytes a second, as measured
// over pacingPeriod.
const (
	MinPacingRate = 128 << 10
	pacingPeriod  = 2 * time.Second
)

// partial is a reliable message whose last part has not come. The hub forwards parts and never joins them.
type partial struct {
	open bool
	size int
	// listed says that it is not a broadcast.
	listed bool
	// to is settled by the first part, so that a member gets all of a message or none of it.
	to []recipient
	// unseen are the recipients that the sender must not learn of.
	unseen []recipient
}

// recipient is a member, and the number by which it knows a message.
type recipient struct {
	*membership
	number uint64
}

func (r recipient) numberOnWire() uint64 {
	if !r.current.resumes {
		return 0
	}
	return r.number
}

// run is the reliable messages that a member has lately sent in a row to the same list.
type run struct {
	first       uint64 // the id of its first recipient
	count, cost int
}

// extend adds a part, and reports whether the run has lasted for a whole share of credit.
func (r *run) extend(to []recipient, cost int) (long bool) {
	if len(to) > 0 && (r.first != to[0].id || r.count != len(to)) {
		*r = run{first: to[0].id, count: len(to)}
	}
	r.cost = min(r.cost+cost, share)
	return r.cost == share
}

// delaying is since when a member has made others wait, and how much it had been sent by then.
type delaying struct {
	since time.Time
	sent  uint64
}

// expulsion is a member that must lose its pipe, once the pipe is unlocked.
type expulsion struct {
	*member
	cause *pipe.Error
}

var errFarBehind = &pipe.Error{
	Reason: pipe.ErrSlowReceiver, Temporary: true, RetryAfter: time.Second,
	Message: "this member was 4 MiB behind, and too slow for the others to wait: keep reading the pipe's events, and check the link",
}

// forwardReliable takes a part that has been charged for. An error means that the sender's connection must close.
func (p *pipeState) forwardReliable(now time.Time, from *member, data frame.Data) ([]expulsion, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	message := &from.sending
	if from.gone {
		from.conn.box.Drops.Add(drop.PipeClosed)
		from.meter.Refund(now, data.Cost())
		return nil, nil
	}
	if !message.open {
		if err := p.address(now, from, &data); err != nil {
			return nil, err
		}
	} else if data.Notice {
		return nil, pipe.ErrProtocol.Errorf("a Sync came in the middle of a message")
	}
	if message.size += len(data.Payload); message.size > pipe.MaxReliableSize {
		// Earlier parts have gone out, and only the sender's leaving makes receivers discard them.
		from.conn.box.Drops.Add(drop.TooLarge)
		from.meter.Refund(now, data.Cost())
		return []expulsion{{from, pipe.ErrTooLarge.Errorf("a reliable message is at most %d bytes: split it", pipe.MaxReliableSize)}}, nil
	}
	expelled := p.pushReliable(now, from, data)
	if message.open = data.More; !message.open {
		clear(message.to)
		clear(message.unseen)
		message.to, message.unseen, message.size = message.to[:0], message.unseen[:0], 0
	}
	return expelled, nil
}

// address settles who gets the message that a part begins.
func (p *pipeState) address(now time.Time, from *member, data *frame.Data) error {
	broadcast := len(data.Route) == 0 && !data.Counted
	from.sending.listed = !broadcast
	switch {
	case !from.resumes && (data.Counted || data.Notice):
		return pipe.ErrProtocol.Errorf("numbered reliable messages need capability %d", frame.CanResume)
	case !from.resumes:
		data.Seq = 0
	case data.Notice && (!data.Counted || len(data.Payload) > 0), !broadcast && !data.Counted:
		return pipe.ErrProtocol.Errorf("a reliable message to a list must be counted, and a Sync empty too")
	case broadcast && data.Seq != from.broadcasts+frame.NumberStep:
		return pipe.ErrProtocol.Errorf("reliable broadcast %d cannot follow %d", data.Seq, from.broadcasts)
	case broadcast:
		from.broadcasts = data.Seq
	}
	switch {
	case !from.allowed.Send && !data.Notice:
		from.refuse(now, drop.NotPermitted)
	case broadcast:
		for _, m := range p.members {
			if _, waits := from.unsynced[m.membership]; !waits && m.takesFrom(from) {
				from.addRecipient(now, m, data.Seq)
			}
		}
	default:
		p.addressList(now, from, data)
	}
	return nil
}

func (m *member) addRecipient(now time.Time, to *member, number uint64) {
	if m.sees(to) {
		m.sending.to = append(m.sending.to, recipient{to.membership, number})
	} else {
		m.addUnseen(now, to, number)
	}
}

func (p *pipeState) addressList(now time.Time, from *member, data *frame.Data) {
	p.stamp++
	fresh := !data.Notice
	for route := data.Route; len(route) > 0; {
		var m *member
		var name, number uint64
		if name, route = route.Next(); !data.Counted {
			m = p.connected(name)
		} else if s := p.byID[name]; len(route) > 0 {
			if number, route = route.Next(); s != nil {
				m = s.current
			}
		}
		if m == nil || m.Hidden || m.stamp == p.stamp {
			continue
		}
		m.stamp = p.stamp
		_, owed := from.unsynced[m.membership]
		switch fresh = fresh && !owed; { // what comes before a Sync has been sent once already
		case data.Notice && owed: // which passes mutes and blocks, so each member gets one at most
			delete(from.unsynced, m.membership)
			from.sending.to = append(from.sending.to, recipient{m.membership, number})
		case !data.Notice && m.takesFrom(from):
			from.addRecipient(now, m, number)
		}
	}
	for _, m := range p.overhearers {
		switch {
		case data.Notice || m.stamp == p.stamp || !m.takesFrom(from):
		case fresh:
			from.addUnseen(now, m, 0)
		default: // it may have overheard the first sending, but that there was one is only the sender's word
			m.miss(now, from)
		}
	}
}

// pushReliable queues one shared copy of a part for each recipient. The sender is paced by the first to take it, so a
// slow or absent member falls behind alone, until it is too far behind or memory is short.
func (p *pipeState) pushReliable(now time.Time, from *member, data frame.Data) (expelled []expulsion) {
	data.Route, data.Counted = from.asSender, data.Notice
	from.bytes.Sent += uint64(len(data.Payload))
	from.pushUnseen(now, data)
	message, pressure := outbox.NewMessage(data, &from.meter), from.conn.pressure()
	message.SetSenderID(from.asID)
	message.Charge(now, &from.conn.sent, len(from.sending.to))
	if !data.More && from.resumes {
		from.tracker.Add(now, message)
	}
	anyConnected := false
	for _, to := range from.sending.to {
		m := to.current
		m.bytes.Received += uint64(len(data.Payload))
		behind := m.out.PushReliable(now, from.Player, message, to.numberOnWire(), pressure > lowPressure && !m.gone)
		anyConnected = anyConnected || !m.gone
		switch {
		case m.awayFor != "" && (pressure >= highPressure || behind && p.hasAudience(m)):
			expelled = append(expelled, expulsion{m, errFarBehind})
		case behind && m.delaying.since.IsZero() && p.hasAudience(m):
			_, sent := m.out.Behind()
			m.delaying = delaying{now, sent}
		}
	}
	// Credit that waited for one slow recipient would be missing for messages to the others. A bulk transfer has none.
	bulk := from.run.extend(from.sending.to, data.Cost())
	forSome := from.sending.listed && len(from.sending.to) < p.visible-1
	message.Pushed(now, anyConnected && (bulk || !forSome))
	message.Release(now)
	return expelled
}

// hasAudience reports whether anyone would wait if m paced its senders: two others are connected, and one keeps up.
func (p *pipeState) hasAudience(m *member) bool {
	others, listener := 0, false
	for _, other := range p.members[:p.visible] {
		if other == m || other.gone {
			continue
		}
		if behind, _ := other.out.Behind(); other.allowed.Receive && !behind {
			listener = true
		}
		if others++; others >= 2 && listener {
			return true
		}
	}
	return false
}

// wouldDelayOthers reports whether the member is so far behind that it cannot be held without a connection.
func (m *member) wouldDelayOthers() bool {
	behind, _ := m.out.Behind()
	return behind && m.pipe.hasAudience(m)
}

// delaysOthers reports whether the member has made others wait for a period, and was too slow in it.
func (m *member) delaysOthers(now time.Time) bool {
	m.pipe.mu.Lock()
	defer m.pipe.mu.Unlock()
	began := m.delaying
	if began.since.IsZero() || now.Sub(began.since) < pacingPeriod {
		return false
	}
	behind, sent := m.out.Behind()
	if m.delaying = (delaying{}); behind && m.pipe.hasAudience(m) {
		m.delaying = delaying{now, sent}
		return float64(sent-began.sent) < MinPacingRate*now.Sub(began.since).Seconds()
	}
	return false
}
