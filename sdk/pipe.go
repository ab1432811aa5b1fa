package sdk

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk/internal/inbox"
)

const (
	// closeTimeout is how long Close waits for the last messages to go.
	closeTimeout = 2 * time.Second
	// unreadRoom holds a moment of several members' video.
	unreadRoom = 4 << 20
	// leaveDelay keeps a leave from overtaking the last unreliable message, which travels apart from it.
	leaveDelay = 50 * time.Millisecond
)

// Member is a player in a pipe.
type Member struct {
	Player      string
	Permissions pipe.Permissions
	Path        Path
	// Away says that the member has lost its connection. Reliable messages wait for it.
	Away bool
	// Metadata is the game server's own text about the member, such as a display name.
	Metadata string
	// Director and Hidden are known only of [Pipe.Self].
	Director, Hidden bool
}

// Pipe is a player's membership of one pipe. It stays valid across reconnections, and is safe for concurrent use.
type Pipe struct {
	name, player string
	stop         context.CancelCauseFunc // ends the reconnector
	established  chan struct{}           // closed at the first join
	done         chan struct{}
	backlog      backlog
	streamCut    atomic.Pointer[pipe.Error] // why the last bytes of a closed stream may be lost with a direct path

	mu           sync.Mutex
	channel      *channel // nil while reconnecting
	permissions  pipe.Permissions
	role         pipe.Role
	hearing      hearingTable
	members      map[string]*peer // by player; while reconnecting, as last known
	blocked      map[string]bool
	inbox        inbox.Inbox[arrival]
	lists        uint64    // how many lists of recipients have been built
	offers       int       // of streams, in the inbox
	held         []Message // reliable messages sent while reconnecting; the backlog bounds them
	unreliableAt time.Time // when the last unreliable message was sent
	gap          error     // why reliable messages may have been lost, until a rejoin reports it
	leaving      bool      // nothing more may be sent
	leaveDue     bool      // and the relay is to be told

	// These outlast a channel, on a relay that can resume.
	membership  uint64          // 0 on any other
	received    uint64          // reliable messages in that membership
	suspended   *outbox.Channel // the last channel's, while there is none
	reportsGaps bool            // it has been on such a relay. Until then, every rejoin may hide a loss.
	kept        kept
	missing     map[string]*peer // those members that have yet to reach this relay
	departed    departed

	err error
}

func newPipe(ticket Ticket, stop context.CancelCauseFunc) *Pipe {
	return &Pipe{
		name: ticket.Pipe, player: ticket.Player, stop: stop,
		established: make(chan struct{}), done: make(chan struct{}),
		members: map[string]*peer{}, missing: map[string]*peer{}, blocked: map[string]bool{}, inbox: inbox.New[arrival](unreadRoom),
	}
}

// Name is the pipe's name in its match.
func (p *Pipe) Name() string { return p.name }

// Self is this member.
func (p *Pipe) Self() Member {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Member{Player: p.player, Permissions: p.permissions, Metadata: p.role.Metadata, Director: p.role.Director, Hidden: p.role.Hidden}
}

// Members lists the other members by name. It may be ahead of the events that have been taken.
func (p *Pipe) Members() []Member {
	p.mu.Lock()
	defer p.mu.Unlock()
	members := make([]Member, 0, len(p.members))
	for _, player := range slices.Sorted(maps.Keys(p.members)) {
		members = append(members, p.members[player].Member)
	}
	return members
}

// Block has the relay stop sending this member what the player sends, until Unblock. The player need not be
// in the pipe, and is not told, though this pipe's traffic leaves any direct path between the two. At most 1,024
// players can be blocked at a time.
func (p *Pipe) Block(player string) error { return p.setBlocked(player, true) }

// Unblock undoes Block. What the player sent meanwhile is gone.
func (p *Pipe) Unblock(player string) error { return p.setBlocked(player, false) }

func (p *Pipe) setBlocked(player string, blocked bool) error {
	if err := pipe.CheckName(player); err != nil {
		return errors.New("the player's name " + err.Error())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.err != nil:
		return p.err
	case p.blocked[player] == blocked:
		return nil
	case !blocked:
		delete(p.blocked, player)
	case len(p.blocked) == frame.MaxBlocked:
		return pipe.ErrLimitReached.Errorf("at most %d players can be blocked: unblock one first", frame.MaxBlocked)
	default:
		p.blocked[player] = true
	}
	if m := p.members[player]; m != nil {
		p.noteFilters(m)
	}
	if ch := p.channel; ch != nil {
		outbox.Control(ch.conn.box, frame.Block{Channel: ch.id, Blocked: blocked, Player: player})
	}
	return nil
}

// Done is closed once the pipe has closed for good.
func (p *Pipe) Done() <-chan struct{} { return p.done }

// Err is why the pipe closed, or nil while it is open. It matches a [pipe.Reason] under [errors.Is], and
// holds a [*pipe.Error] for [errors.As]. After Leave or Close it is [pipe.ErrLeft].
func (p *Pipe) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// Leave gives up the pipe once every reliable message sent so far is delivered, as [Pipe.Flush] tells, and all the data
// of the streams that were closed has gone. If ctx ends, or the pipe or such a stream's direct path is lost first, it
// leaves all the same and returns that error.
func (p *Pipe) Leave(ctx context.Context) error {
	p.flushStreams(ctx)
	p.mu.Lock()
	p.leaving = true
	delay := time.NewTimer(max(time.Until(p.unreliableAt.Add(leaveDelay)), wait.Soon))
	defer delay.Stop()
	p.mu.Unlock()
	unconfirmed := p.Flush(ctx)
	if errors.Is(unconfirmed, pipe.ErrUnsupportedVersion) {
		unconfirmed = nil // such a relay confirms the leave itself, once it has passed the messages on
	}
	for {
		select {
		case <-delay.C:
			p.beginLeaving()
		case <-ctx.Done():
			p.stop(errLeft)
			<-p.done
			return cmp.Or(unconfirmed, ctx.Err())
		case <-p.done:
			return cmp.Or(p.leaveResult(), unconfirmed)
		}
	}
}

func (p *Pipe) leaveResult() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch cut := p.streamCut.Load(); {
	case !errors.Is(p.err, pipe.ErrLeft):
		return p.err
	case p.gap == nil && cut != nil:
		return cut
	}
	return p.gap
}

var errLeft = pipe.ErrLeft.Errorf("this member has left the pipe")

func (p *Pipe) beginLeaving() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaveDue = true
	if p.channel != nil {
		p.channel.leave()
	} else if len(p.held) == 0 {
		p.stop(errLeft)
	}
}

// Close is Leave with a deadline of 2 s. It returns nil for a pipe that had closed already.
func (p *Pipe) Close() error {
	if wait.IsClosed(p.done) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return p.Leave(ctx)
}

// finish closes the pipe, once its reconnector has given up its last channel.
func (p *Pipe) finish(err error) {
	if errors.Is(err, pipe.ErrLeft) {
		err = errLeft
	}
	p.stop(err)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err, p.held = err, nil
	clear(p.members)
	if p.suspended != nil {
		p.suspended.Close(time.Now())
	}
	p.announce(Event{Kind: EventClosed, Err: err})
	close(p.done)
}
