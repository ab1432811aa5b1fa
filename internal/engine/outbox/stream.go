package outbox

import (
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/util/fifo"
	"github.com/culvert/culvert/pipe"
)

// Stream is the outgoing half of one byte stream. The outbox's lock guards it.
type Stream struct {
	box     *Outbox
	id      uint64
	flushed chan struct{}

	// The opening waits its turn like data, so that opening and closing streams is no way to flood a link.
	opening   []byte
	queue     fifo.Queue[streamPart]
	sharing   *sharing // nil unless its data may go to others too
	offset    int      // bytes of the first message that have gone
	tail      []byte   // frames that follow the queue
	credit    int
	window    int  // the most credit that it has had
	announced bool // the peer knows of it
	scheduled bool
	ended     bool // it takes no more data
	closed    bool // nor any frame
}

// streamPart has a payer of its own if other streams hold the message too.
type streamPart struct {
	*Message
	payer Payer
}

func (p streamPart) finish(messages []*Message, due []refund) ([]*Message, []refund) {
	if p.payer != nil {
		due = append(due, refund{p.payer, p.data.Cost()})
	}
	return append(messages, p.Message), due
}

// OpenStream adds a stream. The opening is nil for one that the peer opened.
func (o *Outbox) OpenStream(id uint64, opening *frame.StreamOpen) *Stream {
	s := &Stream{box: o, id: id, announced: opening == nil, flushed: make(chan struct{})}
	if opening != nil {
		s.change(func() { s.opening = opening.Append(nil) })
	}
	return s
}

func (s *Stream) change(do func()) {
	s.box.mu.Lock()
	defer s.box.mu.Unlock()
	do()
	if s.unshareIfDone(); s.schedule() {
		s.box.wake()
	}
}

func (s *Stream) canSend() bool { return s.queue.Len() > 0 && s.credit >= frame.PartOverhead+minPart }

func (s *Stream) schedule() bool {
	ready := s.opening != nil || s.tail != nil
	if s.opening == nil && s.queue.Len() > 0 {
		ready = s.canSend()
	}
	if s.scheduled || !ready {
		return false
	}
	s.scheduled = true
	s.box.streams.Push(s)
	return true
}

// Push queues a message's payload, taking a reference of its own. Its payer bounds the queue.
func (s *Stream) Push(m *Message) { s.push(streamPart{Message: m}) }

// PushShared is Push for a message that goes to several streams. The payer is refunded once this one is done with it.
func (s *Stream) PushShared(now time.Time, m *Message, payer Payer) {
	if !s.push(streamPart{m, payer}) {
		payer.Refund(now, m.data.Cost())
	}
}

func (s *Stream) push(part streamPart) (queued bool) {
	s.change(func() {
		if queued = !s.ended; queued {
			part.refs.Add(1)
			s.queue.Push(part)
		}
	})
	return queued
}

// Grant adds to the stream's credit.
func (s *Stream) Grant(bytes uint64) {
	s.change(func() {
		s.credit = addCredit(s.credit, bytes)
		s.window = max(s.window, s.credit)
	})
}

// End queues the end of the data.
func (s *Stream) End() {
	s.change(func() {
		if !s.ended {
			s.ended, s.tail = true, frame.Stream{Type: frame.TypeStreamEnd, Stream: s.id}.Append(nil)
		}
	})
}

// Close queues the stream's last frame. Data that has been ended goes first, and any other is discarded.
// It reports false, and queues nothing, if the peer had not yet been sent the opening.
func (s *Stream) Close(now time.Time, cause *pipe.Error) (announced bool) {
	var d discarded
	s.change(func() {
		if announced = s.announced; !announced || !s.ended {
			d = s.discard()
		}
		if announced && !s.closed {
			s.tail = frame.Stream{Type: frame.TypeStreamClose, Stream: s.id, Cause: cause}.Append(s.tail)
		}
		s.closed = true
		s.noteFlushed()
	})
	d.release(now)
	return announced
}

// Discard drops the data that is queued, and takes no more. Frames that were to follow it go without it.
func (s *Stream) Discard(now time.Time) {
	var d discarded
	s.change(func() {
		if s.queue.Len() > 0 || s.opening != nil {
			// An end after missing data would pass for a whole stream, so only the close is kept.
			if d = s.discard(); s.closed && s.announced {
				s.tail = frame.Stream{Type: frame.TypeStreamClose, Stream: s.id, Cause: errCutShort}.Append(nil)
			}
		}
		s.ended = true
		s.noteFlushed()
	})
	d.release(now)
}

var errCutShort = &pipe.Error{Reason: pipe.ErrStreamClosed}

func (s *Stream) discard() (d discarded) {
	for s.queue.Len() > 0 {
		d.messages, d.due = s.queue.Pop().finish(d.messages, d.due)
	}
	if s.opening != nil {
		// Nothing bounds how many streams are opened and withdrawn, so it must not stay in line.
		for range s.box.streams.Len() {
			if other := s.box.streams.Pop(); other != s {
				s.box.streams.Push(other)
			}
		}
		s.scheduled = false
	}
	s.opening, s.tail, s.ended = nil, nil, true
	return d
}

// Flushed is closed once the stream has been closed and its last frame handed to the writer.
func (s *Stream) Flushed() <-chan struct{} { return s.flushed }

func (s *Stream) noteFlushed() {
	select {
	case <-s.flushed:
	default:
		if s.closed && s.tail == nil {
			close(s.flushed)
		}
	}
}

// takeStreams gives each stream one frame in turn.
func (o *Outbox) takeStreams(now time.Time, budget int, b *Batch) {
	if !o.sharersDue.IsZero() && !now.Before(o.sharersDue) {
		o.scheduleSharers()
	}
	for o.streams.Len() > 0 && b.Taken.Bulk < budget {
		s, before := o.streams.Pop(), len(b.Stream)
		switch room := max(budget-b.Taken.Bulk, minPart/4); {
		case s.opening != nil:
			b.Stream, s.opening, s.announced = append(b.Stream, s.opening...), nil, true
		case !s.canSend():
		case s.sharing == nil:
			s.takePart(room, b)
		case !s.takeShared(now, room, b):
			s.scheduled = false // whatever ends its wait puts it back in line
			continue
		}
		if s.queue.Len() == 0 {
			b.Stream, s.tail = append(b.Stream, s.tail...), nil
			s.noteFlushed()
			s.unshareIfDone()
		}
		b.Taken.Bulk += len(b.Stream) - before
		s.scheduled = false
		s.schedule()
	}
	if !o.sharersDue.IsZero() {
		o.wakeBy(o.sharersDue)
	}
}

func (s *Stream) takePart(room int, b *Batch) {
	payload := s.nextPart(room)
	b.Stream = frame.Stream{Type: frame.TypeStreamData, Stream: s.id, Payload: payload}.Append(b.Stream)
	s.advance(len(payload), b)
}

func (s *Stream) nextPart(room int) []byte {
	payload := s.queue.Front().data.Payload[s.offset:]
	return payload[:min(len(payload), room, frame.MaxPartSize, s.credit-frame.PartOverhead)]
}

func (s *Stream) advance(size int, b *Batch) {
	s.credit -= size + frame.PartOverhead
	if s.offset += size; s.offset == len(s.queue.Front().data.Payload) {
		b.finished, b.due = s.queue.Pop().finish(b.finished, b.due)
		s.offset = 0
	}
}
