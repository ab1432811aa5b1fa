package hub

import (
	"cmp"
	"crypto/sha256"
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

	mu                     sync.Mutex
	members                []*member // by rising number
	visible                int       // how many of them, from the first, are not hidden
	overhearers            []*member // those that hear everything
	byPlayer               map[string]*member
	byID                   map[uint64]*membership
	lastNumber, lastHidden uint64
	table                  *table
	history                history
	// These serve the message being forwarded.
	recipients []*member
	stamp      uint64
}

// member is one player in one pipe, on one connection. It is away once that has ended and its membership has not.
type member struct {
	// All that forwarding needs of a recipient comes first. The pipe's lock guards all but out.
	out     *outbox.Channel
	allowed pipe.Permissions // the grant's, as the rules override them
	hearing pipe.Hearing     // likewise
	blocked map[string]bool  // by player
	heard   map[string]bool  // its list, which counts while it is listed
	stamp   uint64           // of the last message whose list named it
	count   uint64           // beside its name in that list
	gone    bool             // it is away, or has left
	resumes bool             // fixed
	bytes   grant.Bytes      // since its last entry in the activity log
	*membership

	grant.Grant
	conn     *Conn
	pipe     *pipeState
	channel  uint64
	meter    meter
	record   *record
	joinedAt time.Time

	// The pipe's lock guards the rest too.
	logged    grant.Bytes // before that entry
	number    uint64
	asSender  frame.Route
	awayFor   pipe.Reason // empty unless it is away
	delaying  delaying
	sending   partial
	run       run
	large     frame.Assembly
	largeAt   time.Time // when the last large message began
	numbering [pipe.Sequenced + 1]numbering
	streams   map[*streamEnd]bool
	// streamLevel is the credit up to which its rate pays each stream, or 0 if the rate has enough for all.
	streamLevel atomic.Int32
	pairs       map[*member]*pairing
	refusedAt   time.Time
	recent      recent
	voice       *voice  // nil until it sends a level
	speakers    []place // those that it gets, if it takes only the loudest
}

func newMember(c *Conn, p *pipeState, join frame.Join, g grant.Grant) *member {
	m := &member{Grant: g, conn: c, pipe: p, channel: join.Channel, out: c.box.Open(join.Channel)}
	m.resumes = c.capabilities&frame.CanResume != 0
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
	if p.visible < largePipe {
		return time.Time{}
	}
	return now.Add(min(time.Duration(p.visible)*noticeDelayEach, maxNoticeDelay))
}

// nameOf is what m knows another member by. A client that cannot resume takes one who is away for having left.
func (m *member) nameOf(other *member) (name uint64, known bool) {
	if m.resumes {
		return other.id, true
	}
	return other.number, other.awayFor == ""
}

// introduce tells m of another member, if it may know.
func (m *member) introduce(deadline time.Time, other *member) {
	if !m.sees(other) {
		return
	}
	m.noteTold(other)
	if _, known := m.nameOf(other); known && !m.gone {
		outbox.ControlBy(m.conn.box, deadline, m.introduction(other))
	}
}

func (m *member) introduction(other *member) frame.MemberJoined {
	f := frame.MemberJoined{Channel: m.channel, Member: other.number, Permissions: other.allowed, Player: other.Player}
	knowsRoles := m.conn.capabilities&frame.CanHaveRoles != 0
	if knowsRoles {
		f.Metadata = other.Metadata
	}
	if !m.resumes {
		return f
	}
	f.ID, f.Away, f.Theirs, f.Yours = other.id, other.awayFor != "", other.firstBroadcasts, m.broadcasts
	// An older client reports the same gaps for a member that it takes for one which cannot resume.
	if replays := m.replaysWith(other); other.resumes && (replays || knowsRoles) {
		f.Grant, f.NoReplay = max(other.ID, 1), !replays
	}
	if other.id < m.id {
		f.Theirs = other.broadcasts
	}
	if met, owed := m.unsynced[other.membership]; owed {
		f.Sync, f.Yours = true, met
	}
	return f
}

func (m *member) tellEnded(cause *pipe.Error) {
	m.conn.mu.Lock()
	m.conn.lastEnded = cause
	m.conn.mu.Unlock()
	outbox.Control(m.conn.box, frame.Ended{Channel: m.channel, Cause: cause})
}

// disconnect ends all that the member has only while it has its connection.
func (m *member) disconnect(now time.Time) {
	m.gone = true
	m.meter.stop(now)
	m.freeAssembly()
	m.conn.detach(now, m)
	m.unpair()
	for e := range m.streams {
		e.close(now, errOtherGone)
	}
}

// retire ends the membership. What the member has sent stays queued for the others.
func (m *member) retire(now time.Time) {
	if m.tracker.ReportTo(now, nil); !m.gone {
		m.disconnect(now)
	}
	m.awayFor, m.sending, m.record.leftAt = "", partial{}, now
	m.unsynced, m.departed, m.view, m.missed = nil, nil, nil, nil
	m.out.Close(now)
	delete(m.pipe.byID, m.id)
	delete(m.conn.hub.bySecret, m.secret)
}

// add puts m in place of any earlier member of its player, and returns the change in the number of members.
func (p *pipeState) add(now time.Time, m *member, join frame.Join, renewal string, priority Priority) (added int, refusal *pipe.Error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before, old, hub := len(p.members), p.byPlayer[m.Player], m.conn.hub
	received, resumed := m.continues(old, join)
	switch {
	case join.BySecret && !resumed:
		return 0, errNotHeld
	case old == nil && before >= hub.limits.Members:
		return 0, hub.refuse(limitflag.Members, "a pipe holds at most %d members: split it", hub.limits.Members)
	// A join that a client gave up on can arrive after its retry, and a client that was replaced while offline
	// comes back not knowing it. Neither may undo the newer join. An older grant may be a dead process's.
	case old != nil && (old.ID == m.ID && old.conn.serial > m.conn.serial && !old.gone || old.ID > m.ID && join.Resuming):
		return 0, errReplaced
	case resumed && !old.out.Expects(received):
		return 0, pipe.ErrProtocol.Errorf("Join claims %d messages, which is more than were sent or fewer than before", received)
	}
	if refusal := p.history.refusal(now, m.Player, m.BytesPerSecond); refusal != nil {
		return 0, refusal
	}
	// This comes last, so that a join which fails takes none of the relay's places.
	if refusal := m.conn.enter(m.Match.App, priority); refusal != nil {
		return 0, refusal
	}
	m.record = p.history.admit(now, m.Player, m.BytesPerSecond)
	m.meter.init(m.conn, m.channel, m.record.bytes)
	if m.Hidden {
		p.lastHidden++
		m.number = firstHiddenNumber + p.lastHidden
	} else {
		p.lastNumber++
		m.number = p.lastNumber
	}
	m.asSender, m.heard = frame.Route(nil).Add(m.number), p.table.lists[m.Player].speakers
	if resumed {
		p.takeOver(now, m, old, received)
	} else {
		p.begin(now, m, old, join)
	}
	m.record.leftAt = time.Time{}
	m.log(now, grant.Joined, "")
	p.welcome(now, m, renewal)
	m.out.Grant(join.Window) // only now, so that no held message comes before Joined
	p.rosterChanged(now)
	return len(p.members) - before, nil
}

// begin starts a membership.
func (p *pipeState) begin(now time.Time, m, old *member, join frame.Join) {
	// A client that has had to take a new grant cannot send again what its last connection lost.
	regranted := old != nil && old.ID != m.ID && join.Membership != 0
	if old != nil {
		reason := pipe.ErrReplaced
		if old.ID == m.ID && old.resumes {
			reason = pipe.ErrConnectionLost // the others must remember it
		}
		if old.ID != m.ID {
			old.log(now, grant.Left, reason)
		} else { // to the game server it is still one membership
			old.log(now, grant.Away, pipe.ErrConnectionLost)
		}
		p.removeLocked(now, old, reason)
		old.tellEnded(errReplaced)
	}
	m.membership = newMembership(m, join)
	if p.byID == nil {
		p.byID = map[uint64]*membership{}
	}
	p.byID[m.id] = m.membership
	for _, other := range p.members {
		if m.cameFrom != 0 && other.resumes && m.replaysWith(other) {
			m.meet(now, other)
			other.meet(now, m)
		}
		if !other.resumes || !other.sees(m) {
			continue
		}
		// The player's earlier leave must be heard before this join, even at the cost of its backlog. Only a member
		// with the same grant can send that again.
		if other.out.Forget(now, m.Player) && (m.cameFrom == 0 || !m.replaysWith(other) || other.departed[m.Player].Grant != max(m.ID, 1)) || regranted {
			other.tellLost(now, m.Player)
		}
		delete(other.departed, m.Player)
	}
}

// welcome adds a member to the roster, and tells everyone.
func (p *pipeState) welcome(now time.Time, m *member, renewal string) {
	m.conn.attach(m)
	deadline := p.noticeDeadline(now)
	for _, other := range p.members {
		if !other.resumes && !m.Hidden {
			other.out.Forget(now, m.Player)
		}
		other.introduce(deadline, m)
		m.introduce(deadline, other)
	}
	p.insert(m)
	joined := frame.Joined{Channel: m.channel, Member: m.number, Permissions: m.allowed, Window: uint64(m.meter.window), Renewal: renewal}
	if hub := m.conn.hub; m.resumes {
		joined.Membership, joined.ID, joined.Hold = m.token, m.id, hub.hold
		joined.Received, joined.Offset = m.tracker.Received(), uint64(m.sending.size)
		if delete(hub.bySecret, m.secret); renewal != "" {
			m.secret = sha256.Sum256([]byte(renewal))
			hub.bySecret[m.secret] = m.membership
		}
	}
	if m.conn.capabilities&frame.CanHaveRoles != 0 {
		joined.Director, joined.Hidden, joined.Metadata = m.Director, m.Hidden, m.Metadata
	}
	outbox.Control(m.conn.box, joined)
	if m.resumes {
		m.tracker.ReportTo(now, m.out)
	}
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

// insert and delete keep the members in order, with the hidden ones last.
func (p *pipeState) insert(m *member) {
	i, _ := p.find(m.number)
	if p.members, p.byPlayer[m.Player] = slices.Insert(p.members, i, m), m; !m.Hidden {
		p.visible++
	}
}

func (p *pipeState) delete(m *member) {
	i, _ := p.find(m.number)
	p.members = slices.Delete(p.members, i, i+1)
	if delete(p.byPlayer, m.Player); !m.Hidden {
		p.visible--
	}
}

// remove reports whether m was a member, and how many are left.
func (p *pipeState) remove(now time.Time, m *member, reason pipe.Reason) (removed bool, left int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if removed = !m.gone || m.awayFor != ""; removed {
		m.log(now, grant.Left, reason)
		p.removeLocked(now, m, reason)
		p.rosterChanged(now)
	}
	return removed, len(p.members)
}

func (p *pipeState) removeLocked(now time.Time, m *member, reason pipe.Reason) {
	p.delete(m)
	if !m.gone {
		m.disconnect(now)
	}
	deadline := p.noticeDeadline(now)
	for _, other := range p.members {
		switch other.forgetNumbering(m); {
		case !other.sees(m):
		case other.resumes:
			other.tellLeft(deadline, other.introduction(m), reason)
		case m.awayFor == "":
			other.out.PushLast(deadline, m.Player, frame.MemberLeft{Channel: other.channel, Member: m.number, Reason: reason})
		}
		delete(other.unsynced, m.membership)
	}
	m.retire(now)
}

func (m *member) forgetNumbering(other *member) {
	for delivery := range m.numbering {
		delete(m.numbering[delivery].addressed, other)
		delete(m.numbering[delivery].shift, other)
	}
}

// dissolve removes all members at once, so none hears of another's leaving.
func (p *pipeState) dissolve(now time.Time, cause *pipe.Error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		m.tracker.ReportTo(now, nil) // or what is discarded next would pass for delivered
	}
	for _, m := range p.members {
		m.log(now, grant.Left, cause.Reason)
		m.retire(now)
		m.tellEnded(cause)
	}
	p.members, p.visible, p.overhearers = nil, 0, nil
	clear(p.byPlayer)
}

// connected returns the member with a number, unless it is away or hidden.
func (p *pipeState) connected(number uint64) *member {
	if i, found := p.find(number); found && i < p.visible && !p.members[i].gone {
		return p.members[i]
	}
	return nil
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
