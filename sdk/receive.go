package sdk

import (
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

const (
	// receiveWindow is the reliable data that may be on its way to one pipe.
	receiveWindow = 512 << 10
	// A datagram can overtake the news of its sender's join. It is held for that news, but not for long.
	maxEarly     = 256
	maxEarlyWait = 400 * time.Millisecond
	// maxKeptEvents is far above what credit lets in, so only joins and leaves that nobody reads can reach it.
	maxKeptEvents = 1 << 16
)

type earlyData struct {
	frame.Data
	from uint64
	at   time.Time
	path Path
}

func (ch *channel) onData(now time.Time, data frame.Data) error {
	if data.Notice && !data.Counted && ch.live() {
		ch.reportGap(string(data.Payload), errLost)
		ch.owed += data.Cost()
		ch.acknowledge(now)
		ch.repay()
		return nil
	}
	if len(data.Route) == 0 {
		return pipe.ErrProtocol.Errorf("Data from a relay must name its sender")
	}
	from, _ := data.Route.Next()
	if data.Delivery == pipe.Reliable {
		return ch.onReliable(now, ch.byID[from], data)
	}
	if data.Large {
		// Parts come in the stream, so their sender is known unless it has left.
		var whole bool
		if m := ch.peers[from]; m != nil {
			data, whole = m.large.Add(data)
		}
		if !whole || len(data.Payload) > pipe.MaxUnreliableSize { // one that is too large has been cut short
			return nil
		}
	}
	data.Route, data.Payload = nil, slices.Clone(data.Payload)
	ch.onUnreliable(earlyData{data, from, now, PathRelay})
	return nil
}

func (ch *channel) onReliable(now time.Time, from *peer, part frame.Data) error {
	ch.owed += part.Cost()
	switch {
	case from == nil || !ch.live():
		return pipe.ErrProtocol.Errorf("reliable data came before its sender's join")
	case ch.owed > receiveWindow:
		return pipe.ErrProtocol.Errorf("reliable data came without credit")
	case len(from.parts)+len(part.Payload) > pipe.MaxReliableSize:
		return pipe.ErrProtocol.Errorf("a reliable message is over %d bytes", pipe.MaxReliableSize)
	}
	if from.parts = append(from.parts, part.Payload...); !part.More {
		ch.acknowledge(now)
		ch.onWhole(from, part, from.parts)
		from.parts = nil
	}
	ch.repay()
	return nil
}

func (ch *channel) acknowledge(now time.Time) {
	if ch.resumes {
		ch.pipe.received++
		ch.out.Acknowledge(now, ch.pipe.received, 0)
	}
}

// onWhole takes a reliable message that ends with the given part, unless it is a repeat.
func (ch *channel) onWhole(from *peer, last frame.Data, payload []byte) {
	kind, filtered := last.Seq&1, ch.pipe.filters(from)
	switch {
	case !ch.resumes || last.Seq == 0 && !last.Notice:
	case last.Notice:
		ch.reportHole(from, from.lacks(last.Broadcasts) || from.lacks(last.Seq))
		from.last, from.filtered, from.syncing = [2]uint64{last.Broadcasts, last.Seq}, [2]bool{filtered, filtered}, false
		return
	case last.Seq <= from.last[kind]:
		return
	default:
		ch.reportHole(from, last.Seq > frame.NumberStep && from.lacks(last.Seq-frame.NumberStep))
		from.last[kind], from.filtered[kind] = last.Seq, filtered
	}
	ch.emitMessage(from, Event{Data: payload, Delivery: pipe.Reliable})
}

func (ch *channel) reportHole(from *peer, found bool) {
	if found && !from.reported {
		from.reported = true
		ch.reportGap(from.Player, errLost)
	}
}

// repay returns credit: all of it, or only what the game has read if it is behind. Unfinished messages do not
// count against it, or several large ones could use up the window with none able to finish.
func (ch *channel) repay() {
	_, taken := ch.pipe.inbox.Kept()
	amount, lump := ch.owed, receiveWindow/16
	if ch.pipe.inbox.Full() {
		// The relay judges a receiver by its credit, so that must follow the game's reading closely.
		amount, lump = int(min(int64(ch.owed), taken-ch.repaidAt)), frame.MinWindow
	}
	if amount >= lump {
		outbox.Control(ch.conn.box, frame.Credit{Channel: ch.id, Bytes: uint64(amount)})
		ch.owed, ch.repaidAt = ch.owed-amount, taken
	}
}

func (ch *channel) onUnreliable(data earlyData) {
	drops := &ch.conn.box.Drops
	switch from := ch.peers[data.from]; {
	case !ch.live() || from == nil && ch.mayIntroduce(data.from):
		if ch.early.Len() == maxEarly {
			ch.early.Pop()
			drops.Add(drop.Backlog)
		}
		ch.early.Push(data)
	case from == nil:
		drops.Add(drop.PipeClosed)
	case data.Delivery == pipe.Sequenced && data.Seq <= from.lastSeq:
		drops.Add(drop.Superseded)
	default:
		if data.Delivery == pipe.Sequenced {
			from.lastSeq = data.Seq
		}
		ch.emitMessage(from, Event{Data: data.Payload, Delivery: data.Delivery, Seq: data.Seq, Path: data.path})
	}
}

// releaseEarly tries each held message again.
func (ch *channel) releaseEarly(now time.Time) {
	for range ch.early.Len() {
		if data := ch.early.Pop(); now.Sub(data.at) <= maxEarlyWait {
			ch.onUnreliable(data)
		} else {
			ch.conn.box.Drops.Add(drop.Stale)
		}
	}
}

// emitMessage filters blocked senders too, for what was on its way before the relay heard of the block.
func (ch *channel) emitMessage(from *peer, event Event) {
	if ch.pipe.blocked[from.Player] {
		ch.conn.box.Drops.Add(drop.Blocked)
		return
	}
	event.Kind, event.From = EventMessage, from.Player
	for range ch.pipe.inbox.Push(arrival{event, &from.taken[event.Delivery]}, len(event.Data), event.Delivery != pipe.Reliable) {
		ch.conn.box.Drops.Add(drop.Backlog)
	}
}

func (ch *channel) emit(event Event) {
	ch.pipe.announce(event)
	if waiting, _ := ch.pipe.inbox.Kept(); waiting > maxKeptEvents {
		ch.endLocked(pipe.ErrSlowReceiver.Errorf("%d events were left untaken: call Events or Poll", maxKeptEvents))
	}
}
