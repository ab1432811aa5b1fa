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

// channel is one join of a pipe on one connection. A pipe opens a new channel each time it reconnects.
type channel struct {
	pipe   *Pipe
	conn   *connection
	id     uint64
	out    *outbox.Channel
	joined chan struct{}
	ended  chan struct{}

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

// peer is another member, as one channel knows it.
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

func newChannel(p *Pipe, conn *connection, id uint64) *channel {
	return &channel{
		pipe: p, conn: conn, id: id, out: conn.box.Open(id),
		joined: make(chan struct{}), ended: make(chan struct{}), peers: map[uint64]*peer{},
	}
}

// live reports whether the pipe's traffic flows through this channel.
func (ch *channel) live() bool { return ch.pipe.channel == ch }

// end closes the channel. The first cause stands.
func (ch *channel) end(cause *pipe.Error) {
	ch.pipe.mu.Lock()
	defer ch.pipe.mu.Unlock()
	ch.endLocked(cause)
}

func (ch *channel) endLocked(cause *pipe.Error) {
	if ch.cause != nil {
		return
	}
	ch.cause = cause
	if ch.live() {
		ch.pipe.channel = nil
		if confirmed := cause.Reason == pipe.ErrLeft && cause.Remote; ch.unconfirmed && !confirmed {
			ch.pipe.gap = cause
		}
	}
	close(ch.ended)
}

// leave asks the relay to end the channel, behind everything sent on it.
func (ch *channel) leave() { ch.out.PushLast(time.Time{}, "", frame.Leave{Channel: ch.id}) }

func (ch *channel) onJoined(now time.Time, f frame.Joined) error {
	if wait.IsClosed(ch.joined) {
		return pipe.ErrProtocol.Errorf("channel %d was joined twice", ch.id)
	}
	p := ch.pipe
	p.channel, p.gap, p.permissions = ch, nil, f.Permissions
	ch.renewal, ch.number = f.Renewal, f.Member
	if wait.IsClosed(p.established) {
		ch.emit(Event{Kind: EventRejoined})
	} else {
		close(p.established)
	}
	close(ch.joined)
	ch.adoptRoster()
	ch.releaseEarly(now)

	ch.out.Grant(f.Window)
	for player := range p.blocked {
		outbox.Control(ch.conn.box, frame.Block{Channel: ch.id, Blocked: true, Player: player})
	}
	for _, m := range p.held {
		ch.sendReliable(now, m)
	}
	p.held = nil
	if p.leaving {
		ch.leave()
	}
	return nil
}

// adoptRoster makes the channel's roster the pipe's, and reports how it differs from the one before.
func (ch *channel) adoptRoster() {
	before, after := ch.pipe.members, make(map[string]*peer, len(ch.peers))
	for _, m := range ch.peers {
		after[m.Player] = m
	}
	ch.pipe.members = after
	for _, player := range slices.Sorted(maps.Keys(before)) {
		if after[player] == nil {
			ch.emit(Event{Kind: EventLeft, From: player})
		}
	}
	for _, number := range slices.Sorted(maps.Keys(ch.peers)) {
		if player := ch.peers[number].Player; before[player] == nil {
			ch.emit(Event{Kind: EventJoined, From: player})
		}
	}
}

func (ch *channel) onMemberJoined(now time.Time, f frame.MemberJoined) error {
	if f.Member <= ch.newest || ch.live() && ch.pipe.members[f.Player] != nil {
		return pipe.ErrProtocol.Errorf("member %d was introduced twice, or out of order", f.Member)
	}
	m := &peer{Member: Member{Player: f.Player, Permissions: f.Permissions}, number: f.Member}
	ch.peers[m.number], ch.newest = m, m.number
	if ch.live() {
		ch.pipe.members[m.Player] = m
		ch.emit(Event{Kind: EventJoined, From: m.Player})
		ch.releaseEarly(now)
	}
	return nil
}

func (ch *channel) onMemberLeft(now time.Time, f frame.MemberLeft) error {
	m := ch.peers[f.Member]
	delete(ch.peers, f.Member)
	if m != nil && ch.live() {
		ch.unpair(now, m, errOtherLeft)
		delete(ch.pipe.members, m.Player)
		ch.emit(Event{Kind: EventLeft, From: m.Player, Err: &pipe.Error{Reason: f.Reason, Remote: true}})
	}
	return nil
}

func (ch *channel) onPermitted(now time.Time, f frame.Permitted) error {
	if m := ch.peers[f.Member]; m != nil {
		m.Permissions = f.Permissions
		ch.emit(Event{Kind: EventPermissions, From: m.Player})
	} else if f.Member == ch.number {
		ch.pipe.permissions = f.Permissions
		ch.emit(Event{Kind: EventPermissions, From: ch.pipe.player})
	}
	ch.closeForbiddenStreams(now)
	return nil
}

func (ch *channel) onEnded(_ time.Time, f frame.Ended) error {
	ch.endLocked(f.Cause)
	return nil
}

func (ch *channel) onCredit(_ time.Time, f frame.Credit) error {
	ch.out.Grant(f.Bytes)
	return nil
}

func (ch *channel) onRefused(_ time.Time, f frame.Refused) error {
	ch.emit(Event{Kind: EventRefused, Err: f.Cause})
	return nil
}
