package sdk

import (
	"cmp"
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
	moving wait.Signal
	// renewed says that its Join goes on with a grant that the pipe had before.
	renewed bool

	// The pipe's lock guards the rest. Renewal is fixed once joined is closed, and cause once ended is.
	renewal       string
	number, ownID uint64 // its own
	resumes       bool   // the relay keeps its membership
	hold          time.Duration
	cause         *pipe.Error
	peers         map[uint64]*peer // those that are connected, by number
	byID          map[uint64]*peer // those that are away too
	newest        uint64           // the highest number introduced
	early         fifo.Queue[earlyData]
	owed          int   // credit not yet returned to the relay
	repaidAt      int64 // how much the game had taken when credit was last returned
	unconfirmed   bool  // reliable messages have been sent, which only the end of a leave confirms, as the relay cannot resume
	sent          [pipe.Sequenced + 1]series
	largeAt       time.Time // when a large sequenced message was last sent
	pairs         []*peer   // the members that it may have direct paths to
	// relayLacksCounts is set once a direct path has carried a count. Broadcasts then list their recipients.
	relayLacksCounts bool
	// These serve the message being sent.
	recipients []*peer
	route      frame.Route
}

func newChannel(p *Pipe, conn *connection, join frame.Join) *channel {
	return &channel{
		pipe: p, conn: conn, id: join.Channel, out: conn.box.Open(join.Channel), renewed: join.Resuming,
		joined: make(chan struct{}), ended: make(chan struct{}), moving: wait.NewSignal(),
		peers: map[uint64]*peer{}, byID: map[uint64]*peer{},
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
		if ch.pipe.channel = nil; ch.resumes {
			ch.pipe.suspended = ch.out
			ch.out.Suspend(time.Now())
		}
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
	same, err := ch.adoptMembership(now, f)
	if err != nil {
		return err
	}
	p.channel, p.suspended, p.gap, p.permissions = ch, nil, nil, f.Permissions
	p.role = pipe.Role{Director: f.Director, Hidden: f.Hidden, Metadata: f.Metadata}
	ch.renewal, ch.number, ch.ownID = f.Renewal, f.Member, cmp.Or(f.ID, f.Member)
	if wait.IsClosed(p.established) {
		ch.emit(Event{Kind: EventRejoined})
	} else {
		close(p.established)
	}
	close(ch.joined)
	ch.adoptRoster(now, same)
	ch.releaseEarly(now)

	ch.out.Grant(f.Window)
	for player := range p.blocked {
		outbox.Control(ch.conn.box, frame.Block{Channel: ch.id, Blocked: true, Player: player})
	}
	p.hearing.sendAllAgain()
	p.hearing.send(now, ch)
	for i, m := range p.held {
		ch.sendReliable(now, m, p.kept.accepted-uint64(len(p.held)-1-i))
	}
	p.held = nil
	if p.releaseKept(now); p.leaveDue {
		ch.leave()
	}
	return nil
}

// adoptMembership carries on from where the last channel stopped, if the relay still has that membership.
func (ch *channel) adoptMembership(now time.Time, f frame.Joined) (same bool, err error) {
	p, last := ch.pipe, ch.pipe.suspended
	ch.resumes, ch.hold = f.Membership != 0 && ch.conn.can(frame.CanResume), f.Hold
	if same = ch.resumes && f.Membership == p.membership; same {
		_, err = last.MoveTo(now, ch.out, f.Received, f.Offset)
		p.kept.received = f.Received
		return true, err
	}
	if last != nil {
		last.Close(now)
	}
	if p.membership, p.received = 0, 0; !ch.renewed {
		p.kept.abandon(now)
		p.departed = departed{}
		for _, m := range p.members {
			m.grant = 0 // they have forgotten what they owed the old grant, which is reported as for any who cannot resume
		}
	}
	if p.kept.restart(ch.resumes); ch.resumes {
		p.membership, p.reportsGaps = f.Membership, true
		ch.out.Keep()
	}
	return false, nil
}

func (ch *channel) onMoving(time.Time, frame.Moving) error {
	ch.moving.Raise()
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
