package sdk

import (
	"bytes"
	"io"
	"os"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
)

const (
	// streamWindow is the most of a stream that waits to be read, and streamBacklog the most that waits to be sent.
	streamWindow  = 1 << 20
	streamBacklog = 256 << 10
)

// Stream is bytes to and from one other member, in order. It takes what the link has spare, so voice is not
// delayed, and a slow reader slows its writer. It is safe for concurrent use.
//
// A stream stays on the path that it was opened on, and does not outlive that path or a reconnection of either
// member. Its errors are then a [*pipe.Error], as they are when the other member closes it or leaves.
type Stream struct {
	table         *streamTable
	channel       *channel
	id            uint64
	out           *outbox.Stream
	player, label string
	opener        bool
	// answered is closed once the other end has closed the stream or is gone.
	answered chan struct{}

	mu                          sync.Mutex
	changed                     chan struct{} // nil unless someone waits
	accepted                    bool
	inbound                     bytes.Buffer
	uncredited                  int // the cost of what has come and not been credited
	backlog                     int
	readDeadline, writeDeadline time.Time
	gotEnd, sentEnd             bool
	closed                      bool  // by this member
	delivering                  bool  // it was closed with what was written still to go
	err                         error // why nothing more will come or go
}

// Player is the member at the other end, as the relay verified it.
func (s *Stream) Player() string { return s.player }

// Label is what the opener says the stream is for.
func (s *Stream) Label() string { return s.label }

// Path is the way that the stream's data takes.
func (s *Stream) Path() Path { return s.table.path }

// Accept takes a stream that [EventStream] offers, after which it can be read and written.
func (s *Stream) Accept() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && !s.accepted {
		outbox.Control(s.table.box, frame.Stream{Type: frame.TypeStreamAccept, Stream: s.id})
		s.start()
	}
	return s.err
}

func (s *Stream) start() {
	s.accepted = true
	s.grant(streamWindow)
	s.signal()
}

func (s *Stream) grant(credit int) {
	outbox.Control(s.table.box, frame.Stream{Type: frame.TypeStreamCredit, Stream: s.id, Credit: uint64(credit)})
}

// Refuse closes the stream and discards what it has yet to send. The other member gets [pipe.ErrRefused] with the
// message. It turns down an offer, or gives up part-way.
func (s *Stream) Refuse(message string) {
	s.close(&pipe.Error{Reason: pipe.ErrRefused, Message: message}, false)
}

// Close ends the stream both ways. What was written is still delivered, as long as the pipe and the stream's path
// last; [Pipe.Leave] waits for that, and reports a loss. Closing an offer refuses it.
func (s *Stream) Close() error {
	s.close(&pipe.Error{Reason: pipe.ErrStreamClosed}, true)
	return nil
}

var errStreamClosed = pipe.ErrStreamClosed.Errorf("this member has closed the stream")

func (s *Stream) close(cause *pipe.Error, deliver bool) {
	s.mu.Lock()
	if !s.accepted {
		cause.Reason, deliver = pipe.ErrRefused, false
	}
	again := s.closed
	s.delivering = s.delivering || deliver && s.err == nil
	if s.err == nil && s.uncredited > 0 {
		s.grant(s.uncredited)
	}
	s.closed, s.err, s.inbound = true, errStreamClosed, bytes.Buffer{}
	s.signal()
	s.mu.Unlock()
	if again {
		return
	}
	if deliver {
		s.out.End()
	} else {
		s.out.Discard(time.Now())
	}
	if announced := s.out.Close(time.Now(), cause); !announced {
		s.fail(time.Now(), errStreamClosed) // no answer will come
	}
}

// CloseWrite tells the other member that nothing more will be written, so that it reads [io.EOF].
// This member can go on reading.
func (s *Stream) CloseWrite() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.writable(); err != nil || s.sentEnd {
		return err
	}
	s.sentEnd = true
	s.out.End()
	s.signal()
	return nil
}

var errNotAccepted = pipe.ErrNotPermitted.Errorf("the stream has not been accepted: call Accept first")

func (s *Stream) writable() error {
	if s.err == nil && !s.accepted {
		return errNotAccepted
	}
	return s.err
}

// Read returns [io.EOF] only after everything that the other member wrote.
func (s *Stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.await(&s.readDeadline, func() bool { return s.inbound.Len() > 0 || s.gotEnd || s.writable() != nil })
	switch {
	case err != nil:
		return 0, err
	case s.inbound.Len() > 0:
		n, _ := s.inbound.Read(p)
		s.repay()
		return n, nil
	case s.gotEnd && !s.closed:
		return 0, io.EOF
	}
	return 0, s.writable()
}

func (s *Stream) repay() {
	if owed := s.uncredited - s.inbound.Len(); owed >= streamWindow/8 && s.err == nil {
		s.grant(owed)
		s.uncredited -= owed
	}
}

// Write waits while 256 KiB are queued. After a timeout the stream can still be written.
func (s *Stream) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		part := p[written:min(written+frame.MaxPartSize, len(p))]
		if err = s.writePart(part); err == nil {
			written += len(part)
		}
	}
	return written, err
}

func (s *Stream) writePart(part []byte) error {
	data := frame.Data{Payload: part}
	s.mu.Lock()
	err := s.await(&s.writeDeadline, func() bool { return s.backlog < streamBacklog || s.sentEnd || s.writable() != nil })
	if err == nil {
		err = s.writable()
	}
	if err == nil && s.sentEnd {
		err = pipe.ErrStreamClosed.Errorf("CloseWrite has been called")
	}
	if err != nil {
		s.mu.Unlock()
		return err
	}
	s.backlog += data.Cost()
	message := outbox.NewMessage(data, (*streamPayer)(s))
	s.out.Push(message)
	s.mu.Unlock()
	message.Release(time.Now())
	return nil
}

// Share says that what is written from now on is the named content, from an offset. Streams of one pipe that reach the
// same offset of the same content are uploaded once, so a name must always mean the same bytes, as a hash does. They
// wait briefly for each other: call it on them all, and then write to each from a goroutine of its own.
//
// It reports false, and the stream goes by itself, if the path cannot share or an earlier write has yet to leave.
func (s *Stream) Share(content string, offset int64) bool {
	return s.Path() == PathRelay && s.channel.conn.can(frame.CanShare) &&
		s.out.Share(time.Now(), outbox.Content{Channel: s.channel.id, Name: content}, offset)
}

// streamPayer keeps Refund out of the public API.
type streamPayer Stream

func (p *streamPayer) Refund(_ time.Time, cost int) {
	s := (*Stream)(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backlog -= cost; s.backlog < streamBacklog {
		s.signal()
	}
}

// SetDeadline sets both deadlines.
func (s *Stream) SetDeadline(t time.Time) error {
	return s.setDeadlines(t, &s.readDeadline, &s.writeDeadline)
}

// SetReadDeadline makes reads fail with [os.ErrDeadlineExceeded] from then on, waiting ones too. Zero is never.
func (s *Stream) SetReadDeadline(t time.Time) error { return s.setDeadlines(t, &s.readDeadline) }

// SetWriteDeadline is to writes what SetReadDeadline is to reads.
func (s *Stream) SetWriteDeadline(t time.Time) error { return s.setDeadlines(t, &s.writeDeadline) }

func (s *Stream) setDeadlines(t time.Time, deadlines ...*time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, deadline := range deadlines {
		*deadline = t
	}
	s.signal()
	return nil
}

// await needs the lock, and gives it up while it waits.
func (s *Stream) await(deadline *time.Time, ready func() bool) error {
	for {
		var expired <-chan time.Time
		switch {
		case !deadline.IsZero() && !time.Now().Before(*deadline):
			return os.ErrDeadlineExceeded
		case ready():
			return nil
		case !deadline.IsZero():
			expired = time.After(time.Until(*deadline))
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-expired:
		}
		s.mu.Lock()
	}
}

func (s *Stream) signal() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// handle takes a frame from the relay, or on a direct path from the other member.
func (s *Stream) handle(now time.Time, f frame.Stream) error {
	switch f.Type {
	case frame.TypeStreamClose:
		s.fail(now, f.Cause)
		return nil
	case frame.TypeStreamCredit:
		s.out.Grant(f.Credit)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.signal()
	switch {
	case s.closed && f.Type == frame.TypeStreamData:
		s.grant(len(f.Payload) + frame.PartOverhead) // the other's close may be behind this, as ours is behind our data
	case s.err != nil:
	case f.Type == frame.TypeStreamAccept && s.opener && !s.accepted:
		s.start()
	case f.Type == frame.TypeStreamAccept || !s.accepted || s.gotEnd ||
		f.Type == frame.TypeStreamData && s.uncredited+len(f.Payload)+frame.PartOverhead > streamWindow:
		return pipe.ErrProtocol.Errorf("frame %#02x is out of place in stream %d, or had no credit", byte(f.Type), s.id)
	case f.Type == frame.TypeStreamEnd:
		s.gotEnd = true
	default:
		s.inbound.Write(f.Payload)
		s.uncredited += len(f.Payload) + frame.PartOverhead
		s.repay()
	}
	return nil
}

// fail ends the stream for the other side's reason, and answers that. What has come can still be read.
func (s *Stream) fail(now time.Time, cause *pipe.Error) {
	s.abort(now, cause, &pipe.Error{Reason: pipe.ErrStreamClosed})
}

// abort ends the stream with one cause for this member and one for the other.
func (s *Stream) abort(now time.Time, cause, told *pipe.Error) {
	s.mu.Lock()
	if s.err == nil {
		s.err = cause
	}
	if !wait.IsClosed(s.answered) {
		if s.delivering && s.Path() == PathDirect && endsPath(cause) {
			s.channel.pipe.streamCut.Store(cause)
		}
		close(s.answered)
	}
	s.signal()
	s.mu.Unlock()
	s.out.Discard(now)
	s.out.Close(now, told)
}

func endsPath(cause *pipe.Error) bool {
	return cause.Reason == pipe.ErrConnectionLost || cause.Reason == pipe.ErrPathWithdrawn
}

// flushed is closed once a closed stream's data is out of this player's hands. The relay passes on what it has been
// given, but a direct path ends with the pipe, so there only the other member's answer will do.
func (s *Stream) flushed() <-chan struct{} {
	if s.Path() == PathDirect {
		return s.answered
	}
	return s.out.Flushed()
}
