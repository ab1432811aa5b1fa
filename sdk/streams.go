package sdk

import (
	"context"
	"errors"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// maxOffers bounds the offers among a pipe's untaken events, which stay there when they are withdrawn.
const maxOffers = 256

// OpenStream offers a member a byte stream, and returns it once that member has accepted. The label says what it
// is for, and follows the rules of a name. The context bounds the opening alone.
//
// It fails with [pipe.ErrNoSuchMember], [pipe.ErrRefused], [pipe.ErrNotPermitted], or [pipe.ErrLimitReached] past 16
// streams to one member or the relay's limit for a connection, which is 64 at most. While the pipe is reconnecting it
// fails with a temporary error.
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
	case p.channel == nil:
		return nil, &pipe.Error{Reason: pipe.ErrConnectionLost, Message: "the pipe is reconnecting: try again", Temporary: true}
	case p.members[player] == nil:
		return nil, pipe.ErrNoSuchMember.Errorf("player %q is not in the pipe: wait for it to join", player)
	case p.channel.peers[p.members[player].number] != p.members[player]:
		return nil, pipe.ErrNoSuchMember.Errorf("player %q is away: wait for it to be back", player)
	case !p.channel.conn.can(frame.CanStream):
		return nil, pipe.ErrUnsupportedVersion.Errorf("the relay carries no streams: upgrade it")
	}
	to, table := p.members[player], p.channel.conn.streams
	opening := frame.StreamOpen{Channel: p.channel.id, Member: to.number, Label: label}
	if to.Path == PathDirect {
		if refusal := p.channel.mayStream(to, true); refusal != nil {
			return nil, refusal
		}
		table, opening.Channel, opening.Member = to.pair.link.streams, to.pair.channel, p.channel.number
	}
	s, refusal := table.open(p.channel, player, opening)
	if refusal != nil {
		return nil, refusal
	}
	return s, nil
}

var errTakesNoStreams = pipe.ErrRefused.Errorf("that member takes no more streams")

func (ch *channel) onStreamOpen(_ time.Time, f frame.StreamOpen) error {
	ch.offer(ch.conn.streams, ch.peers[f.Member], f)
	return nil
}

// offer hands another member's stream to the game, or refuses it.
func (ch *channel) offer(table *streamTable, from *peer, f frame.StreamOpen) {
	if from == nil || !ch.live() || ch.pipe.blocked[from.Player] || ch.pipe.offers == maxOffers {
		table.refuse(f, errTakesNoStreams)
	} else if stream, refusal := table.admit(ch, from.Player, f); refusal != nil {
		table.refuse(f, errTakesNoStreams)
	} else {
		ch.pipe.offers++
		ch.emit(Event{Kind: EventStream, From: from.Player, Path: table.path, Stream: stream})
	}
}

// flushStreams waits until the data of the streams that have been closed, if only for writing, has gone.
func (p *Pipe) flushStreams(ctx context.Context) {
	p.mu.Lock()
	ch := p.channel
	if ch == nil {
		p.mu.Unlock()
		return
	}
	streams := ch.conn.streams.of(ch)
	for _, m := range ch.pairs {
		streams = append(streams, ch.directStreams(m)...)
	}
	p.mu.Unlock()
	for _, s := range streams {
		s.mu.Lock()
		written := s.closed || s.sentEnd
		s.mu.Unlock()
		if !written {
			continue
		}
		_ = s.Close() // it never fails
		select {
		case <-s.flushed():
		case <-ch.ended:
		case <-ctx.Done():
		}
	}
}
