package sdk

import (
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// pair is the relay's permission to reach one member of one pipe directly. The pipe's lock guards it.
type pair struct {
	path    *directPath
	channel uint64 // the member's own
	ready   bool   // the member has heard of the pair too

	// These belong to the path's connection, and are nil while it has none. The member sends on it from the moment
	// that it decides to, so data is taken before this end uses it.
	link  *directLink
	out   *outbox.Channel
	large frame.Assembly
}

var (
	errOtherLeft = pipe.ErrNoSuchMember.Errorf("the other member has left the pipe, or lost its connection")
	errWithdrawn = &pipe.Error{
		Reason: pipe.ErrPathWithdrawn, Message: "the relay no longer allows a direct path in this pipe", Temporary: true,
	}
)

func (ch *channel) onPair(now time.Time, f frame.Pair) error {
	m := ch.peers[f.Member]
	switch {
	case m == nil || !ch.live():
	case f.Leaving:
		ch.unpair(now, m, errOtherLeft)
	case !f.Active:
		ch.unpair(now, m, errWithdrawn)
	// A block that is on its way to the relay already counts.
	case m.pair == nil && ch.pipe.permissions.Direct && ch.conn.can(frame.CanGoDirect) &&
		!ch.pipe.blocked[m.Player]:
		if path := ch.conn.paths.attach(f, ch, m); path != nil {
			m.pair, ch.pairs = &pair{path: path, channel: f.PeerChannel}, append(ch.pairs, m)
			ch.signal(m, frame.Note{Kind: frame.NoteReady})
			ch.followPath(now, m, nil)
		}
	}
	return nil
}

func (ch *channel) signal(m *peer, note frame.Note) {
	outbox.Control(ch.conn.box, frame.Signal{Channel: ch.id, Member: m.number, Payload: note.Bytes()})
}

func (ch *channel) onSignal(now time.Time, f frame.Signal) error {
	m := ch.peers[f.Member]
	switch note, err := frame.ParseNote(f.Payload); {
	case m == nil || m.pair == nil:
		ch.conn.box.Drops.Add(drop.NotPermitted)
	case err != nil: // the member's fault, which must not cost the connection to the relay
		ch.conn.box.Drops.Add(drop.Malformed)
	case note.Kind == frame.NoteReady:
		m.pair.ready = true
		ch.followPath(now, m, nil)
	default:
		m.pair.path.receive(note)
	}
	return nil
}

// followPath brings a member in line with the state of its path. The cause is why a connection has gone.
func (ch *channel) followPath(now time.Time, m *peer, cause *pipe.Error) {
	p := m.pair
	if link := p.path.link.Load(); link != p.link {
		p.leaveLink(now)
		if p.link = link; link != nil {
			p.out = link.Outbox.Open(p.channel)
		}
	}
	if p.link != nil && p.ready && p.link.inUse.Load() {
		ch.setPath(m, PathDirect, nil)
	} else {
		ch.setPath(m, PathRelay, cause)
	}
}

func (p *pair) leaveLink(now time.Time) {
	if p.out != nil {
		p.out.Close(now)
	}
	p.link, p.out, p.large = nil, nil, frame.Assembly{}
}

func (ch *channel) setPath(m *peer, path Path, cause *pipe.Error) {
	if m.Path == path {
		return
	}
	m.Path = path
	event := Event{Kind: EventPath, From: m.Player, Path: path}
	if cause != nil {
		event.Err = cause
	}
	if ch.live() && cause != errOtherLeft { // otherwise an event that says more is coming
		ch.emit(event)
	}
}

// unpair ends the member's streams on the direct path, for a cause that holds at both ends.
func (ch *channel) unpair(now time.Time, m *peer, cause *pipe.Error) {
	if m.pair == nil {
		return
	}
	for _, stream := range ch.directStreams(m) {
		stream.abort(now, cause, cause)
	}
	m.pair.leaveLink(now)
	ch.conn.paths.detach(m.pair.path, ch)
	m.pair, ch.pairs = nil, slices.DeleteFunc(ch.pairs, func(other *peer) bool { return other == m })
	ch.setPath(m, PathRelay, cause)
}

// unpairAll is for a channel that has ended.
func (ch *channel) unpairAll() {
	ch.pipe.mu.Lock()
	defer ch.pipe.mu.Unlock()
	for _, m := range slices.Clone(ch.pairs) {
		for _, stream := range ch.directStreams(m) {
			stream.abort(time.Now(), ch.cause, errOtherLeft)
		}
		ch.unpair(time.Now(), m, errOtherLeft)
	}
}
