package sdk

import (
	"maps"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/fifo"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
)

// seat is one join of a pipe on one connection. A pipe takes a new seat each time it reconnects.
type seat struct {
	pipe    *Pipe
	conn    *connection
	channel uint64
	out     *outbox.Channel
	joined  chan struct{}
	ended   chan struct{}

	// The pipe's lock guards the rest. Renewal is fixed once joined is closed, and cause once ended is.
	renewal     string
	number      uint64 // its own
	cause       *pipe.Error
	peers       map[uint64]*peer // by number
	newest      uint64           // the highest number introduced
	early       fifo.Queue[earlyData]
	owed        int   // credit not yet returned to the relay
	repaidAt    int64 // how much the game had taken when credit was last returned
	unconfirmed bool  // reliable messages have been sent, which only the end of a leave confirms
	sent        [pipe.Sequenced + 1]series
	largeAt     time.Time // when a large sequenced message was last sent
	pairs       []*peer   // the members that it may have direct paths to
	// relayLacksCounts is set once a direct path has carried a count. Broadcasts then list their recipients.
	relayLacksCounts bool
	// These serve the message being sent.
	recipients []*peer
	route      frame.Route
	lists      uint64 // how many lists of recipients have been built
}

// peer is another member, as one seat knows it.
type peer struct {
	Member
	number    uint64
	parts     []byte // of an unfinished reliable message
	lastSeq   uint64 // of the newest sequenced message delivered
	large     frame.Assembly
	taken     [pipe.Sequenced + 1]uint64 // the highest Seq of each delivery that the game has taken
	addressed [pipe.Sequenced + 1]uint64 // how many messages of each delivery have been addressed to it
	listed    uint64                     // the last list that named it
	pair      *pair                      // nil unless the relay allows a direct path
}

func newSeat(p *Pipe, conn *connection, channel uint64) *seat {
	return &seat{
		pipe: p, conn: conn, channel: channel, out: conn.box.Open(channel),
		joined: make(chan struct{}), ended: make(chan struct{}), peers: map[uint64]*peer{},
	}
}

// live reports whether the pipe's traffic flows through this seat.
func (s *seat) live() bool { return s.pipe.seat == s }

// end closes the seat. The first cause stands.
func (s *seat) end(cause *pipe.Error) {
	s.pipe.mu.Lock()
	defer s.pipe.mu.Unlock()
	s.endLocked(cause)
}

func (s *seat) endLocked(cause *pipe.Error) {
	if s.cause != nil {
		return
	}
	s.cause = cause
	if s.live() {
		s.pipe.seat = nil
		if confirmed := cause.Reason == pipe.ErrLeft && cause.Remote; s.unconfirmed && !confirmed {
			s.pipe.gap = cause
		}
	}
	close(s.ended)
}

// leave asks the relay to end the seat, behind everything sent on it.
func (s *seat) leave() { s.out.Farewell("", frame.Leave{Channel: s.channel}) }

func (s *seat) onJoined(now time.Time, f frame.Joined) error {
	if wait.IsClosed(s.joined) {
		return pipe.ErrProtocol.Errorf("channel %d was joined twice", s.channel)
	}
	p := s.pipe
	p.seat, p.gap, p.permissions = s, nil, f.Permissions
	s.renewal, s.number = f.Renewal, f.Member
	if wait.IsClosed(p.established) {
		s.emit(Event{Kind: EventRejoined})
	} else {
		close(p.established)
	}
	close(s.joined)
	s.adoptRoster()
	s.releaseEarly(now)

	s.out.Grant(f.Window)
	for player := range p.blocked {
		outbox.Control(s.conn.box, frame.Block{Channel: s.channel, Blocked: true, Player: player})
	}
	for _, m := range p.held {
		s.sendReliable(now, m)
	}
	p.held = nil
	if p.leaving {
		s.leave()
	}
	return nil
}

// adoptRoster makes the seat's roster the pipe's, and reports how it differs from the one before.
func (s *seat) adoptRoster() {
	before, after := s.pipe.members, make(map[string]*peer, len(s.peers))
	for _, m := range s.peers {
		after[m.Player] = m
	}
	s.pipe.members = after
	for _, player := range slices.Sorted(maps.Keys(before)) {
		if after[player] == nil {
			s.emit(Event{Kind: EventLeft, From: player})
		}
	}
	for _, number := range slices.Sorted(maps.Keys(s.peers)) {
		if player := s.peers[number].Player; before[player] == nil {
			s.emit(Event{Kind: EventJoined, From: player})
		}
	}
}

func (s *seat) onMemberJoined(now time.Time, f frame.MemberJoined) error {
	if f.Member <= s.newest || s.live() && s.pipe.members[f.Player] != nil {
		return pipe.ErrProtocol.Errorf("member %d was introduced twice, or out of order", f.Member)
	}
	m := &peer{Member: Member{Player: f.Player, Permissions: f.Permissions}, number: f.Member}
	s.peers[m.number], s.newest = m, m.number
	if s.live() {
		s.pipe.members[m.Player] = m
		s.emit(Event{Kind: EventJoined, From: m.Player})
		s.releaseEarly(now)
	}
	return nil
}

func (s *seat) onMemberLeft(now time.Time, f frame.MemberLeft) error {
	m := s.peers[f.Member]
	delete(s.peers, f.Member)
	if m != nil && s.live() {
		s.unpair(now, m, errOtherLeft)
		delete(s.pipe.members, m.Player)
		s.emit(Event{Kind: EventLeft, From: m.Player, Err: &pipe.Error{Reason: f.Reason, Remote: true}})
	}
	return nil
}

func (s *seat) onPermitted(now time.Time, f frame.Permitted) error {
	if m := s.peers[f.Member]; m != nil {
		m.Permissions = f.Permissions
		s.emit(Event{Kind: EventPermissions, From: m.Player})
	} else if f.Member == s.number {
		s.pipe.permissions = f.Permissions
		s.emit(Event{Kind: EventPermissions, From: s.pipe.player})
	}
	s.closeForbiddenStreams(now)
	return nil
}

func (s *seat) onEnded(_ time.Time, f frame.Ended) error {
	s.endLocked(f.Cause)
	return nil
}

func (s *seat) onCredit(_ time.Time, f frame.Credit) error {
	s.out.Grant(f.Bytes)
	return nil
}

func (s *seat) onRefused(_ time.Time, f frame.Refused) error {
	s.emit(Event{Kind: EventRefused, Err: f.Cause})
	return nil
}
