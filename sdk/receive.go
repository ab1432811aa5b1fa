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

func (s *seat) onData(now time.Time, data frame.Data) error {
	if len(data.Route) == 0 {
		return pipe.ErrProtocol.Errorf("Data from a relay must name its sender")
	}
	from, _ := data.Route.Next()
	if data.Delivery == pipe.Reliable {
		return s.onReliable(s.peers[from], data)
	}
	if data.Large {
		// Parts come in the stream, so their sender is known unless it has left.
		var whole bool
		if m := s.peers[from]; m != nil {
			data, whole = m.large.Add(data)
		}
		if !whole {
			return nil
		}
	}
	data.Route, data.Payload = nil, slices.Clone(data.Payload)
	s.onUnreliable(earlyData{data, from, now, PathRelay})
	return nil
}

func (s *seat) onReliable(from *peer, part frame.Data) error {
	s.owed += part.Cost()
	switch {
	case from == nil || !s.live():
		return pipe.ErrProtocol.Errorf("reliable data came before its sender's join")
	case s.owed > receiveWindow:
		return pipe.ErrProtocol.Errorf("reliable data came without credit")
	case len(from.parts)+len(part.Payload) > pipe.MaxReliableSize:
		return pipe.ErrProtocol.Errorf("a reliable message is over %d bytes", pipe.MaxReliableSize)
	}
	if from.parts = append(from.parts, part.Payload...); !part.More {
		s.emitMessage(from, Event{Data: from.parts, Delivery: pipe.Reliable})
		from.parts = nil
	}
	s.repay()
	return nil
}

// repay returns credit: all of it, or only what the game has read if it is behind. Unfinished messages do not
// count against it, or several large ones could use up the window with none able to finish.
func (s *seat) repay() {
	_, taken := s.pipe.inbox.Kept()
	amount, lump := s.owed, receiveWindow/16
	if s.pipe.inbox.Full() {
		// The relay judges a receiver by its credit, so that must follow the game's reading closely.
		amount, lump = int(min(int64(s.owed), taken-s.repaidAt)), frame.MinWindow
	}
	if amount >= lump {
		outbox.Control(s.conn.box, frame.Credit{Channel: s.channel, Bytes: uint64(amount)})
		s.owed, s.repaidAt = s.owed-amount, taken
	}
}

func (s *seat) onUnreliable(data earlyData) {
	drops := &s.conn.box.Drops
	switch from := s.peers[data.from]; {
	case !s.live() || data.from > s.newest:
		if s.early.Len() == maxEarly {
			s.early.Pop()
			drops.Add(drop.Backlog)
		}
		s.early.Push(data)
	case from == nil:
		drops.Add(drop.PipeClosed)
	case data.Delivery == pipe.Sequenced && data.Seq <= from.lastSeq:
		drops.Add(drop.Superseded)
	default:
		if data.Delivery == pipe.Sequenced {
			from.lastSeq = data.Seq
		}
		s.emitMessage(from, Event{Data: data.Payload, Delivery: data.Delivery, Seq: data.Seq, Path: data.path})
	}
}

// releaseEarly tries each held message again.
func (s *seat) releaseEarly(now time.Time) {
	for range s.early.Len() {
		if data := s.early.Pop(); now.Sub(data.at) <= maxEarlyWait {
			s.onUnreliable(data)
		} else {
			s.conn.box.Drops.Add(drop.Stale)
		}
	}
}

// emitMessage filters blocked senders too, for what was on its way before the relay heard of the block.
func (s *seat) emitMessage(from *peer, event Event) {
	if s.pipe.blocked[from.Player] {
		s.conn.box.Drops.Add(drop.Blocked)
		return
	}
	event.Kind, event.From = EventMessage, from.Player
	for range s.pipe.inbox.Push(arrival{event, &from.taken[event.Delivery]}, len(event.Data), event.Delivery != pipe.Reliable) {
		s.conn.box.Drops.Add(drop.Backlog)
	}
}

func (s *seat) emit(event Event) {
	s.pipe.announce(event)
	if waiting, _ := s.pipe.inbox.Kept(); waiting > maxKeptEvents {
		s.endLocked(pipe.ErrSlowReceiver.Errorf("%d events were left untaken: call Events or Poll", maxKeptEvents))
	}
}
