package hub

import (
	"maps"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/pipe"
)

const (
	// MaxStreams is the most streams that one connection may have opened, and MaxStreamsToOne how many of them
	// may go to one member, so that nobody can crowd others out.
	MaxStreams      = 64
	MaxStreamsToOne = 16
	// streamShare is what the relay holds of a stream in each direction.
	streamShare = 512 << 10
)

var errOtherGone = pipe.ErrNoSuchMember.Errorf("the other member has left the pipe, or lost its connection")

// streamEnd is one member's end of a stream. It lasts until that member closes it, or leaves.
// The pipe's lock guards what is not fixed.
type streamEnd struct {
	member *member
	id     uint64
	opener bool
	peer   *streamEnd
	out    *outbox.Stream // to the member
	meter  meter          // of what comes from it

	accepted bool
	ended    bool // the member has sent all its data
	closed   bool
}

func (c *Conn) handleStreamOpen(body []byte) error {
	open, err := frame.ParseStreamOpen(body)
	if err != nil {
		return err
	}
	if open.Stream%2 == 0 || c.stream(open.Stream) != nil {
		return pipe.ErrProtocol.Errorf("a client's stream needs an odd number that is not in use, not %d", open.Stream)
	}
	if c.sent.Parent == nil { // or a stranger could have refusals queued without end
		return pipe.ErrProtocol.Errorf("a stream needs a pipe: wait for Joined")
	}
	refusal := pipe.ErrLeft.Errorf("this member no longer has the pipe")
	if m := c.member(open.Channel); m != nil {
		refusal = m.pipe.openStream(m, open)
	}
	if refusal != nil {
		outbox.Control(c.box, frame.Stream{Type: frame.TypeStreamClose, Stream: open.Stream, Cause: refusal})
	}
	return nil
}

func (p *pipeState) openStream(from *member, open frame.StreamOpen) *pipe.Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	to := p.connected(open.Member)
	if to == nil || from.gone || to == from || !from.sees(to) {
		return pipe.ErrNoSuchMember.Errorf("that player is not in the pipe: wait for it to join")
	}
	if refusal := from.mayReach(to); refusal != nil {
		return refusal
	}
	if !to.takesFrom(from) {
		return errTakesNoStreams
	}
	between := 0
	for end := range to.streams {
		if !end.opener && end.peer.member.Player == from.Player {
			between++
		}
	}
	if hub := from.conn.hub; between >= MaxStreamsToOne || int(from.conn.opened.Load()) >= hub.limits.Streams {
		return hub.refuse(limitflag.Streams, "the limit on a player's open streams is %d, and %d to one member: close one first",
			hub.limits.Streams, min(hub.limits.Streams, MaxStreamsToOne))
	}

	near := &streamEnd{member: from, id: open.Stream, opener: true, out: from.conn.box.OpenStream(open.Stream, nil)}
	far := &streamEnd{member: to, id: to.conn.lastStream.Add(2), peer: near}
	near.peer = far
	near.attach()
	far.attach() // before its member can hear of it, and answer
	far.out = to.conn.box.OpenStream(far.id,
		&frame.StreamOpen{Channel: to.channel, Stream: far.id, Member: from.number, Label: open.Label})
	return nil
}

var errTakesNoStreams = pipe.ErrRefused.Errorf("that member takes no streams from this one")

// mayReach says why a member may not keep a stream that it opened. The other member may always answer on it. A list
// concerns only new streams, or a file would end as its two players moved apart.
func (m *member) mayReach(to *member) *pipe.Error {
	switch {
	case !m.allowed.Send:
		return errMayNotSend
	case !to.permits(m) || to.conn.capabilities&frame.CanStream == 0:
		return errTakesNoStreams
	}
	return nil
}

func (e *streamEnd) attach() {
	m := e.member
	if m.streams == nil {
		m.streams = map[*streamEnd]bool{}
	}
	m.streams[e] = true
	if e.opener {
		m.conn.opened.Add(1)
	}
	m.conn.mu.Lock()
	defer m.conn.mu.Unlock()
	m.conn.streams[e.id] = e
}

func (c *Conn) stream(id uint64) *streamEnd {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.streams[id]
}

func (c *Conn) handleStream(now time.Time, whole frame.Frame) error {
	f, err := frame.ParseStream(whole)
	if err != nil {
		return err
	}
	e := c.stream(f.Stream)
	if e == nil {
		return nil // it was refused, or its member has lost the pipe
	}
	e.member.pipe.mu.Lock()
	defer e.member.pipe.mu.Unlock()
	switch {
	case e.closed:
	case f.Type == frame.TypeStreamClose:
		e.close(now, fromMember(f.Cause))
	case f.Type == frame.TypeStreamCredit:
		e.out.Grant(f.Credit)
	case f.Type == frame.TypeStreamAccept && !e.opener && !e.accepted:
		e.accept(now)
	case f.Type == frame.TypeStreamAccept || !e.accepted || e.ended:
		return pipe.ErrProtocol.Errorf("frame %#02x is out of place in stream %d", byte(f.Type), f.Stream)
	case f.Type == frame.TypeStreamEnd:
		e.ended = true
		e.peer.out.End()
	default:
		return e.forward(now, f.Payload)
	}
	return nil
}

// fromMember keeps a member from passing its word off as the relay's.
func fromMember(cause *pipe.Error) *pipe.Error {
	if cause.Reason == pipe.ErrRefused {
		return &pipe.Error{Reason: pipe.ErrRefused, Message: cause.Message}
	}
	return &pipe.Error{Reason: pipe.ErrStreamClosed, Message: cause.Message}
}

func (e *streamEnd) accept(now time.Time) {
	if !e.peer.closed {
		outbox.Control(e.peer.member.conn.box, frame.Stream{Type: frame.TypeStreamAccept, Stream: e.peer.id})
	}
	for _, end := range []*streamEnd{e, e.peer} {
		if end.accepted = true; !end.closed {
			end.meter.initStream(end.member, end.id)
			if end.opener {
				end.member.levelStreams(now, true)
			}
			end.meter.pay(now)
		}
	}
}

func (e *streamEnd) forward(now time.Time, payload []byte) error {
	data := frame.Data{Payload: payload}
	if err := e.meter.charge(data.Cost(), 1); err != nil {
		return err
	}
	message := outbox.NewMessage(data, &e.meter)
	message.Charge(now, &e.member.conn.sent, 1)
	e.member.bytes.Sent += uint64(len(payload))
	e.peer.member.bytes.Received += uint64(len(payload))
	e.peer.out.Push(message)
	message.Release(now)
	return nil
}

// close frees a member's end, and tells the other: behind this end's data, if that is complete.
func (e *streamEnd) close(now time.Time, cause *pipe.Error) {
	e.free(now)
	if peer := e.peer; !peer.closed && !peer.out.Close(now, cause) {
		peer.free(now) // its member never heard of it
	}
}

func (e *streamEnd) free(now time.Time) {
	m := e.member
	e.closed = true
	e.out.Discard(now)
	e.meter.stop(now)
	delete(m.streams, e)
	if e.opener {
		m.conn.opened.Add(-1)
	}
	m.conn.mu.Lock()
	defer m.conn.mu.Unlock()
	delete(m.conn.streams, e.id)
}

// closeForbiddenStreams follows a change in what a member may do, or in whom it blocks.
func (m *member) closeForbiddenStreams(now time.Time) {
	for _, e := range slices.Collect(maps.Keys(m.streams)) {
		if !e.opener {
			e = e.peer
		}
		if refusal := e.member.mayReach(e.peer.member); refusal != nil {
			e.peer.out.Discard(now)
			if !e.closed {
				outbox.Control(e.member.conn.box, frame.Stream{Type: frame.TypeStreamClose, Stream: e.id, Cause: refusal})
				e.close(now, refusal)
			} else if !e.peer.closed {
				e.peer.out.Close(now, refusal)
			}
		}
	}
}
