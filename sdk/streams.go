package sdk

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/frame"
	"github.com/culvert/culvert/internal/wait"
	"github.com/culvert/culvert/pipe"
)

const (
	// maxStreams bounds the streams of one connection, offers that nobody has answered included.
	maxStreams = 512
	// maxOffers bounds the offers among a pipe's untaken events, which stay there when they are withdrawn.
	maxOffers = 256
)

// OpenStream offers a member a byte stream, and returns it once that member has accepted. The label says what it
// is for, and follows the rules of a name. The context bounds the opening alone.
//
// It fails with [pipe.ErrNoSuchMember], [pipe.ErrRefused], [pipe.ErrNotPermitted], or [pipe.ErrLimitReached] past 64
// streams on a connection or 16 to one member. While the pipe is reconnecting it fails with a temporary error.
func (p *Pipe) OpenStream(ctx context.Context, player, label string) (*Stream, error) {
	if err := pipe.CheckName(label); err != nil {
		return nil, errors.New("the stream's label " + err.Error())
	}
	s, err := p.offerStream(player, label)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { s.Refuse("the opener gave up") })
	s.mu.Lock()
	_ = s.await(new(time.Time), func() bool { return s.accepted || s.err != nil }) // there is no deadline to pass
	accepted, err := s.accepted, s.err
	s.mu.Unlock()
	switch {
	case !stop():
		return nil, ctx.Err()
	case !accepted:
		return nil, err
	}
	return s, nil
}

func (p *Pipe) offerStream(player, label string) (*Stream, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch err := p.maySend(); {
	case err != nil:
		return nil, err
	case p.seat == nil:
		return nil, &pipe.Error{Reason: pipe.ErrConnectionLost, Message: "the pipe is reconnecting: try again", Temporary: true}
	case p.members[player] == nil:
		return nil, pipe.ErrNoSuchMember.Errorf("player %q is not in the pipe: wait for it to join", player)
	case p.seat.conn.capabilities.Load()&frame.CanStream == 0:
		return nil, pipe.ErrUnsupportedVersion.Errorf("the relay carries no streams: upgrade it")
	}
	conn := p.seat.conn
	s := &Stream{seat: p.seat, id: conn.lastStream.Add(2) - 1, player: player, label: label}
	opening := &frame.StreamOpen{Channel: p.seat.channel, Stream: s.id, Member: p.members[player].number, Label: label}
	if !conn.addStream(s, opening) {
		return nil, pipe.ErrLimitReached.Errorf("a connection holds at most %d streams: close some", maxStreams)
	}
	return s, nil
}

func (s *seat) onStreamOpen(_ time.Time, f frame.StreamOpen) error {
	stream := &Stream{seat: s, id: f.Stream, label: f.Label}
	from := s.peers[f.Member]
	if from != nil {
		stream.player = from.Player
	}
	if !s.conn.addStream(stream, nil) || from == nil || !s.live() || s.pipe.blocked[from.Player] ||
		s.pipe.offers == maxOffers {
		stream.Refuse("that member takes no more streams")
	} else {
		s.pipe.offers++
		s.emit(Event{Kind: EventStream, From: from.Player, Stream: stream})
	}
	return nil
}

// addStream gives the stream its place in the outbox, and reports false if the connection has its fill.
func (conn *connection) addStream(s *Stream, opening *frame.StreamOpen) bool {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	maps.DeleteFunc(conn.streams, func(_ uint64, old *Stream) bool { return wait.IsClosed(old.out.Flushed()) })
	if len(conn.streams) >= maxStreams {
		s.out = conn.box.OpenStream(s.id, nil)
		return false
	}
	s.out, conn.streams[s.id] = conn.box.OpenStream(s.id, opening), s
	return true
}

func (conn *connection) handleStream(now time.Time, whole frame.Frame) error {
	f, err := frame.ParseStream(whole)
	if err != nil {
		return err
	}
	conn.mu.Lock()
	s := conn.streams[f.Stream]
	conn.mu.Unlock()
	if s == nil {
		return nil
	}
	return s.handle(now, f)
}

func (s *seat) streams() []*Stream {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(s.conn.streams)), func(other *Stream) bool { return other.seat != s })
}

// flushStreams waits until the streams that have been closed have handed their last bytes to the connection.
func (p *Pipe) flushStreams(ctx context.Context) {
	p.mu.Lock()
	seat := p.seat
	p.mu.Unlock()
	if seat == nil {
		return
	}
	for _, s := range seat.streams() {
		s.mu.Lock()
		closed := s.closed
		s.mu.Unlock()
		if closed {
			select {
			case <-s.out.Flushed():
			case <-seat.ended:
			case <-ctx.Done():
			}
		}
	}
}
