package outbox

import (
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/util/deadline"
)

// Streams that are at the same offset of the same content go in one frame. There is no list of groups: a stream that
// is left out has another offset from then on.
const (
	// leastIdle is more credit than two receivers of the same speed differ by.
	leastIdle = 64 << 10
	// A stream may hold others back for firstPatience, and for a third of the time since, saving up to maxPatience.
	firstPatience, maxPatience = 250 * time.Millisecond, 3 * time.Second
	// maxStall ends a wait when windows are too small to show who is held back.
	maxStall = 2 * time.Second
	// A stream that has yet to start waits for others that are just behind, as they are after a failover.
	catchUpBytes, catchUpTime = 2 << 20, 5 * time.Second
)

// Content names the bytes that streams have in common, within one pipe.
type Content struct {
	Channel uint64
	Name    string
}

// sharing is a stream's place in its content.
type sharing struct {
	content  Content
	offset   int64
	startBy  time.Time // zero once it has started
	patience time.Duration
	earnedAt time.Time
	// stalledAt is when others began to wait for it, and holdingAt when that began to cost them.
	stalledAt, holdingAt time.Time
}

// Share says that what is pushed from now on is the content, from an offset. It fails if anything is still queued.
func (s *Stream) Share(now time.Time, content Content, offset int64) (ok bool) {
	s.change(func() {
		if ok = s.sharing == nil && !s.ended && s.queue.Len() == 0; ok {
			s.sharing = &sharing{content: content, offset: offset, startBy: now.Add(catchUpTime), patience: firstPatience, earnedAt: now}
			s.box.sharers = append(s.box.sharers, s)
		}
	})
	return ok
}

// unshareIfDone frees those who may be waiting for a stream that will send no more.
func (s *Stream) unshareIfDone() {
	if o := s.box; s.sharing != nil && s.ended && s.queue.Len() == 0 {
		s.sharing, o.sharers = nil, slices.DeleteFunc(o.sharers, func(other *Stream) bool { return other == s })
		o.scheduleSharers()
		o.wake()
	}
}

func (o *Outbox) scheduleSharers() {
	o.sharersDue = time.Time{}
	for _, s := range o.sharers {
		s.schedule()
	}
}

// takeShared sends a stream's next part to all that are at its offset, and reports false if it must wait instead.
// Each of them has a turn, so a group's share of the link follows its size.
func (s *Stream) takeShared(now time.Time, room int, b *Batch) bool {
	o, at := s.box, s.sharing
	var members, stalled [frame.MaxSharedStreams]*Stream
	group, laggards, idle := append(members[:0], s), stalled[:0], s.idle()
	var until time.Time
	for _, other := range o.sharers {
		switch ahead := other.sharing.offset - at.offset; {
		case other == s || other.sharing.content != at.content:
		case ahead > 0:
			room = int(min(int64(room), ahead)) // so that they meet
		case ahead < 0:
			if ahead >= -catchUpBytes && now.Before(at.startBy) {
				until = at.startBy
			}
		case !other.canSend():
			laggards = append(laggards, other)
		case len(group) < frame.MaxSharedStreams:
			group, idle = append(group, other), idle || other.idle()
			other.sharing.endStall(now)
		}
	}
	at.endStall(now)
	for _, laggard := range laggards {
		if limit := laggard.sharing.stall(now, idle); now.Before(limit) {
			until = deadline.Earlier(until, limit)
		}
	}
	if !until.IsZero() {
		o.sharersDue = deadline.Earlier(o.sharersDue, until)
		return false
	}
	for _, laggard := range laggards {
		laggard.sharing.endStall(now)
	}

	var numbers [frame.MaxSharedStreams]uint64
	for i, member := range group {
		numbers[i], room = member.id, len(member.nextPart(room))
	}
	if len(group) == 1 {
		s.takePart(room, b)
	} else {
		slices.Sort(numbers[:len(group)])
		b.Stream = frame.SharedData{Streams: numbers[:len(group)], Payload: s.nextPart(room)}.Append(b.Stream)
	}
	for _, member := range group {
		member.sharing.offset += int64(room)
		member.sharing.startBy = time.Time{}
		if len(group) > 1 {
			member.advance(room, b)
			member.schedule()
		}
	}
	return true
}

// idle reports whether the relay is running out of data for this stream.
func (s *Stream) idle() bool { return s.credit >= max(s.window/2, leastIdle) }

// stall notes that others wait for the stream, and returns when they stop.
func (at *sharing) stall(now time.Time, holding bool) time.Time {
	if at.stalledAt.IsZero() {
		at.stalledAt = now
	}
	if holding && at.holdingAt.IsZero() {
		at.patience = min(at.patience+now.Sub(at.earnedAt)/3, maxPatience)
		at.holdingAt, at.earnedAt = now, now
	}
	if at.holdingAt.IsZero() {
		return at.stalledAt.Add(maxStall)
	}
	return at.holdingAt.Add(at.patience)
}

func (at *sharing) endStall(now time.Time) {
	if !at.holdingAt.IsZero() {
		at.patience -= now.Sub(at.holdingAt)
	}
	at.stalledAt, at.holdingAt = time.Time{}, time.Time{}
}
