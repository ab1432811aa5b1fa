package sdk

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
)

// maxStreams bounds the streams of one connection, offers that nobody has answered included.
const maxStreams = 512

// streamTable holds the streams of one connection, to a relay or a member.
type streamTable struct {
	box  *outbox.Outbox
	path Path

	mu      sync.Mutex
	nextID  uint64
	streams map[uint64]*Stream
	cause   *pipe.Error // set once the connection has ended
}

// newStreamTable is told whether this end numbers its streams with the odd numbers.
func newStreamTable(box *outbox.Outbox, path Path, odd bool) *streamTable {
	t := &streamTable{box: box, path: path, nextID: 2, streams: map[uint64]*Stream{}}
	if odd {
		t.nextID = 1
	}
	return t
}

// open starts a stream of this member's, and gives the opening its number.
func (t *streamTable) open(ch *channel, player string, opening frame.StreamOpen) (*Stream, *pipe.Error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if refusal := t.makeRoom(); refusal != nil {
		return nil, refusal
	}
	opening.Stream, t.nextID = t.nextID, t.nextID+2
	return t.add(ch, player, opening, t.box.OpenStream(opening.Stream, &opening), true), nil
}

// admit takes another member's stream.
func (t *streamTable) admit(ch *channel, player string, opening frame.StreamOpen) (*Stream, *pipe.Error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if refusal := t.makeRoom(); refusal != nil {
		return nil, refusal
	}
	if opening.Stream%2 == t.nextID%2 || t.streams[opening.Stream] != nil {
		return nil, pipe.ErrProtocol.Errorf("stream number %d is in use, or is this end's to choose", opening.Stream)
	}
	return t.add(ch, player, opening, t.box.OpenStream(opening.Stream, nil), false), nil
}

func (t *streamTable) makeRoom() *pipe.Error {
	maps.DeleteFunc(t.streams, func(_ uint64, old *Stream) bool {
		return wait.IsClosed(old.out.Flushed()) && wait.IsClosed(old.flushed())
	})
	if len(t.streams) >= maxStreams {
		return pipe.ErrLimitReached.Errorf("a connection holds at most %d streams: close some", maxStreams)
	}
	return t.cause
}

func (t *streamTable) add(ch *channel, player string, opening frame.StreamOpen, out *outbox.Stream, opener bool) *Stream {
	stream := &Stream{
		table: t, channel: ch, id: opening.Stream, out: out, player: player, label: opening.Label, opener: opener,
		answered: make(chan struct{}),
	}
	t.streams[stream.id] = stream
	return stream
}

// refuse turns down an opening that has no place in the table.
func (t *streamTable) refuse(opening frame.StreamOpen, cause *pipe.Error) {
	outbox.Control(t.box, frame.Stream{Type: frame.TypeStreamClose, Stream: opening.Stream, Cause: cause})
}

// directReasons are those that a member may give for closing a stream. It must not pass its word off as the relay's.
var directReasons = []pipe.Reason{
	pipe.ErrRefused, pipe.ErrNoSuchMember, pipe.ErrLimitReached, pipe.ErrNotPermitted, pipe.ErrPathWithdrawn,
}

func (t *streamTable) handle(now time.Time, whole frame.Frame) error {
	f, err := frame.ParseStream(whole)
	if err != nil {
		return err
	}
	if f.Cause != nil && t.path == PathDirect && !slices.Contains(directReasons, f.Cause.Reason) {
		f.Cause = &pipe.Error{Reason: pipe.ErrStreamClosed, Message: f.Cause.Message, Remote: true}
	}
	t.mu.Lock()
	s := t.streams[f.Stream]
	t.mu.Unlock()
	if s == nil {
		return nil
	}
	return s.handle(now, f)
}

// of lists a channel's streams.
func (t *streamTable) of(ch *channel) []*Stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(t.streams)), func(other *Stream) bool { return other.channel != ch })
}

// close ends every stream, and refuses later ones.
func (t *streamTable) close(now time.Time, cause *pipe.Error) {
	t.mu.Lock()
	t.cause = cause
	streams := slices.Collect(maps.Values(t.streams))
	t.mu.Unlock()
	for _, s := range streams {
		s.fail(now, cause)
	}
}
