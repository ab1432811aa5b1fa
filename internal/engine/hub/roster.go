package hub

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/pipe"
)

// pipeState is one pipe. It exists only while it has members.
type pipeState struct {
	directMembers int
	pairsPutOff   atomic.Bool

	mu         sync.Mutex
	members    []*member // by rising number
	lastNumber uint64
	history    history
	// These serve the message being forwarded.
	recipients []*member
	stamp      uint64
}

// member is one player in one pipe.
type member struct {
	// All that forwarding needs of a recipient comes first. The pipe's lock guards all but out.
	out     *outbox.Channel
	allowed pipe.Permissions // the grant's, as the rules override them
	blocked map[string]bool  // by player
	stamp   uint64           // of the last message whose list named it
	count   uint64           // beside its name in that list

	grant.Grant
	conn     *Conn
	pipe     *pipeState
	channel  uint64
	meter    meter
	record   *record
	joinedAt time.Time

	// The pipe's lock guards the rest too.
	number    uint64
	asSender  frame.Route
	gone      bool
	sending   partial
	large     frame.Assembly
	largeAt   time.Time // when the last large message began
	numbering [pipe.Sequenced + 1]numbering
	streams   map[*streamEnd]bool
	pairs     map[*member]*pairing
	refusedAt time.Time
}

func newMember(c *Conn, p *pipeState, join frame.Join, g grant.Grant) *member {
	m := &member{Grant: g, conn: c, pipe: p, channel: join.Channel, out: c.box.Open(join.Channel)}
	m.out.Grant(join.Window)
	return m
}

// Each join and leave is told to every member, so a crowd's arrival would cost its square in packets. In a large pipe
// those notices wait to share one. The wait is well under the time for which a client holds a stranger's voice.
const (
	largePipe       = 32
	noticeDelayEach = time.Millisecond
	maxNoticeDelay  = 200 * time.Millisecond
)

// noticeDeadline is zero in a small pipe.
func (p *pipeState) noticeDeadline(now time.Time) time.Time {
	if len(p.members) < largePipe {
		return time.Time{}
	}
	return now.Add(min(time.Duration(len(p.members))*noticeDelayEach, maxNoticeDelay))
}

// introduce tells m of another member.
func (m *member) introduce(deadline time.Time, other *member) {
	outbox.ControlBy(m.conn.box, deadline, frame.MemberJoined{
		Channel: m.channel, Member: other.number, Permissions: other.allowed, Player: other.Player,
	})
}

func (m *member) tellEnded(cause *pipe.Error) {
	m.conn.mu.Lock()
	m.conn.lastEnded = cause
	m.conn.mu.Unlock()
	outbox.Control(m.conn.box, frame.Ended{Channel: m.channel, Cause: cause})
}

// retire cuts the member off from its pipe and connection. What it has sent stays queued for the others.
func (m *member) retire(now time.Time) {
	m.gone, m.sending = true, partial{}
	m.record.leftAt = now
	m.meter.stop(now)
	m.freeAssembly()
	m.conn.detach(now, m)
	m.out.Close(now)
	m.unpair()
	for e := range m.streams {
		e.close(now, errOtherGone)
	}
}

// add puts m in place of any earlier member of its player, and returns the change in the number of members.
func (p *pipeState) add(now time.Time, m *member, resuming bool, renewal string, priority Priority) (added int, refusal *pipe.Error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := len(p.members)
	old, hub := p.memberOf(m.Player), m.conn.hub
	switch {
	case old == nil && before >= hub.limits.Members:
		return 0, hub.refuse(limitflag.Members, "a pipe holds at most %d members: split it", hub.limits.Members)
	// A join that a client gave up on can arrive after its retry, and a client that was replaced while offline
	// comes back not knowing it. Neither may undo the newer join. An older grant may be a dead process's.
	case old != nil && (old.ID == m.ID && old.conn.serial > m.conn.serial || old.ID > m.ID && resuming):
		return 0, errReplaced
	}
	if refusal := p.history.refusal(now, m.Player, m.BytesPerSecond); refusal != nil {
		return 0, refusal
	}
	// This comes last, so that a join which fails takes none of the relay's places.
	if refusal := m.conn.enter(m.Match.App, priority); refusal != nil {
		return 0, refusal
	}
	m.record = p.history.admit(now, m.Player, m.BytesPerSecond)
	if old != nil {
		p.removeLocked(now, old, pipe.ErrReplaced)
		old.tellEnded(errReplaced)
	}

	m.record.leftAt = time.Time{}
	m.meter.init(m.conn, m.channel, m.record.bytes)
	p.lastNumber++
	m.number, m.asSender = p.lastNumber, frame.Route(nil).Add(p.lastNumber)
	m.conn.attach(m)
	deadline := p.noticeDeadline(now)
	for _, other := range p.members {
		// The player's earlier leave must be heard before this join, even at the cost of its backlog.
		other.out.Forget(now, m.Player)
		other.introduce(deadline, m)
		m.introduce(deadline, other)
	}
	p.members = append(p.members, m)
	outbox.Control(m.conn.box, frame.Joined{
		Channel: m.channel, Member: m.number, Permissions: m.allowed, Window: uint64(m.meter.window), Renewal: renewal,
	})
	p.pairUp(now)
	return len(p.members) - before, nil
}

var errReplaced = pipe.ErrReplaced.Errorf("the player has joined this pipe again, and only the newer join stays")

func (p *pipeState) roster() []*member {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.members)
}

// knows reports whether the player is a member, or was one lately.
func (p *pipeState) knows(player string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.history.records[player] != nil
}

func (p *pipeState) memberOf(player string) *member {
	if i := slices.IndexFunc(p.members, func(m *member) bool { return m.Player == player }); i >= 0 {
		return p.members[i]
	}
	return nil
}

// remove reports whether m was a member, and how many are left.
func (p *pipeState) remove(now time.Time, m *member, reason pipe.Reason) (removed bool, left int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if removed = !m.gone; removed {
		p.removeLocked(now, m, reason)
		p.pairUp(now)
	}
	return removed, len(p.members)
}

func (p *pipeState) removeLocked(now time.Time, m *member, reason pipe.Reason) {
	i, _ := p.find(m.number)
	p.members = slices.Delete(p.members, i, i+1)
	m.retire(now)
	deadline := p.noticeDeadline(now)
	for _, other := range p.members {
		for delivery := range other.numbering {
			delete(other.numbering[delivery].addressed, m)
		}
		other.out.PushLast(deadline, m.Player, frame.MemberLeft{Channel: other.channel, Member: m.number, Reason: reason})
	}
}

// dissolve removes all members at once, so none hears of another's leaving.
func (p *pipeState) dissolve(now time.Time, cause *pipe.Error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		m.retire(now)
		m.tellEnded(cause)
	}
	p.members = nil
}

func (p *pipeState) find(number uint64) (index int, found bool) {
	return slices.BinarySearchFunc(p.members, number, func(m *member, n uint64) int { return cmp.Compare(m.number, n) })
}

func (p *pipeState) block(now time.Time, m *member, player string, blocked bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !blocked:
		delete(m.blocked, player)
	case m.blocked == nil:
		m.blocked = map[string]bool{player: true}
	case len(m.blocked) >= frame.MaxBlocked && !m.blocked[player]:
		return pipe.ErrProtocol.Errorf("a member may block at most %d players", frame.MaxBlocked)
	default:
		m.blocked[player] = true
	}
	m.closeForbiddenStreams(now)
	p.pairUp(now)
	return nil
}
