package hub

import (
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// DefaultHold is how long a member that has lost its connection keeps its place and its messages.
const DefaultHold = 30 * time.Second

// membership is what a player keeps in a pipe from one connection to the next. The pipe's lock guards it.
type membership struct {
	current *member
	id      uint64 // its first number
	asID    frame.Route
	tracker outbox.Tracker

	// These are for a client that can resume.
	token, cameFrom uint64 // what its client knows it by, and knew the one before by
	secret          [sha256.Size]byte
	// broadcasts is the number of its last reliable broadcast, and firstBroadcasts what that was when it arrived.
	broadcasts, firstBroadcasts uint64
	// unsynced are those whom it owes a Sync, each with what broadcasts was when they met. They get no broadcast of its.
	unsynced map[*membership]uint64
	// departed are those who have left while messages of theirs waited for it, by player.
	departed map[string]departure
	// view is what it believes of the others, by player, while it is listed. That is out of date for those off its list.
	view map[string]frame.MemberJoined
	// missed are the senders whose last message it was too far behind for, as it has been told.
	missed map[string]bool
}

type departure struct {
	frame.MemberJoined
	reason pipe.Reason
}

func newMembership(m *member, join frame.Join) *membership {
	s := &membership{current: m, id: m.number, asID: m.asSender}
	if m.resumes {
		s.token, s.cameFrom = randomID(), join.Membership
		s.broadcasts, s.firstBroadcasts = join.Broadcasts, join.Broadcasts
		m.out.Keep()
	}
	if m.hearing == pipe.HearListed {
		s.view = map[string]frame.MemberJoined{}
	}
	return s
}

// continues reports whether a join resumes a member, and how many messages the client has of that membership.
func (m *member) continues(old *member, join frame.Join) (received uint64, ok bool) {
	if old == nil || !old.resumes || !m.resumes || old.ID != m.ID {
		return 0, false
	}
	if !old.gone && old.wouldDelayOthers() { // as if the relay had seen its connection end
		return 0, false
	}
	if join.Membership == old.token {
		return join.Received, true
	}
	// The client may have missed the Joined of its first try.
	return 0, join.Membership == old.cameFrom && old.tracker.Received() == 0 && old.out.Expects(0)
}

// meet makes two members owe each other a Sync, since one has come from a membership in which it may have missed messages.
func (m *member) meet(now time.Time, other *member) {
	if m.unsynced == nil {
		m.unsynced = map[*membership]uint64{}
	}
	if m.unsynced[other.membership] = m.broadcasts; m.hearing == pipe.HearEverything {
		m.tellLost(now, other.Player) // nobody sends again what it only overheard
	}
}

// suspend cuts a member off from its connection, and keeps its place.
func (p *pipeState) suspend(now time.Time, m *member, reason pipe.Reason) {
	m.tracker.ReportTo(now, nil)
	m.disconnect(now)
	m.out.Suspend(now)
	m.awayFor = reason
	m.log(now, grant.Away, reason)
	cannotResume := func(r recipient) bool { return !r.current.resumes }
	m.sending.to, m.sending.unseen = slices.DeleteFunc(m.sending.to, cannotResume), slices.DeleteFunc(m.sending.unseen, cannotResume)
	deadline := p.noticeDeadline(now)
	for _, other := range p.members {
		switch other.forgetNumbering(m); {
		case !other.sees(m):
		case other.gone:
			other.noteTold(m)
		case other.resumes:
			other.noteTold(m)
			outbox.ControlBy(other.conn.box, deadline, frame.MemberAway{Channel: other.channel, ID: m.id, Reason: reason})
		default:
			other.out.PushLast(deadline, m.Player, frame.MemberLeft{Channel: other.channel, Member: m.number, Reason: reason})
		}
	}
}

// takeOver moves a membership to a new connection's member.
func (p *pipeState) takeOver(now time.Time, m, old *member, received uint64) {
	if !old.gone {
		p.suspend(now, old, pipe.ErrConnectionLost)
		old.tellEnded(errResumedElsewhere)
	}
	p.delete(old)
	m.membership, m.sending, m.joinedAt = old.membership, old.sending, old.joinedAt
	m.bytes, m.logged = old.bytes, old.logged
	m.current, old.awayFor, old.sending = m, "", partial{}
	lost, _ := old.out.MoveTo(now, m.out, received, 0) // the count has been checked
	for _, player := range lost {
		m.tellLost(now, player)
	}
	for _, told := range m.view {
		if told.Channel = m.channel; !m.heard[told.Player] { // the others are introduced as they are now
			outbox.Control(m.conn.box, told)
		}
	}
	m.pruneDeparted()
	for _, player := range slices.Sorted(maps.Keys(m.departed)) {
		d := m.departed[player]
		d.Channel, d.Away = m.channel, true
		outbox.Control(m.conn.box, d.MemberJoined)
		m.out.PushLast(time.Time{}, player, frame.MemberLeft{Channel: m.channel, Member: d.ID, Reason: d.reason})
	}
}

var errResumedElsewhere = &pipe.Error{
	Reason: pipe.ErrConnectionLost, Temporary: true, Message: "the membership has been resumed on another channel",
}

// noteDeparture keeps what m must be told again if it loses its connection before it has the other's messages.
func (m *member) noteDeparture(other frame.MemberJoined, reason pipe.Reason) {
	if !m.out.Holds(other.Player) {
		return
	}
	if m.departed == nil {
		m.departed = map[string]departure{}
	}
	if n := len(m.departed); n&(n-1) == 0 { // often enough to bound the map, and seldom enough to be cheap
		m.pruneDeparted()
	}
	m.departed[other.Player] = departure{other, reason}
}

func (m *member) pruneDeparted() {
	maps.DeleteFunc(m.departed, func(player string, _ departure) bool { return !m.out.Holds(player) })
}

// tellLost travels as a reliable message, so that it is not lost itself.
func (m *member) tellLost(now time.Time, sender string) {
	m.out.Send(now, frame.Data{Delivery: pipe.Reliable, Notice: true, Payload: []byte(sender)}, nil)
}

// absence is a member that is away, in the order of their going.
type absence struct {
	*member
	until time.Time
}

// lose takes a member off its connection: for the hold if it can resume, and otherwise for good. It reports whether the
// member was still on that connection.
func (h *Hub) lose(now time.Time, who *member, reason pipe.Reason) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := who.pipe
	p.mu.Lock()
	gone := who.gone
	held := !gone && who.resumes && !who.wouldDelayOthers()
	if held {
		p.suspend(now, who, reason)
		h.away.Push(absence{who, now.Add(h.hold)})
		h.noteExpiry()
	}
	p.mu.Unlock()
	return held || !gone && h.removeLocked(now, who, reason)
}

// Expire ends the memberships that have been away for the hold, and the moves that have waited long enough. Every
// connection's tick calls it, so a host needs to only while it may have none.
func (h *Hub) Expire(now time.Time) {
	if next := h.nextExpiry.Load(); next == nil || now.Before(*next) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for h.away.Len() > 0 && !now.Before(h.away.Front().until) {
		if who := h.away.Pop().member; who.awayFor != "" { // which changes only with the hub locked too
			h.removeLocked(now, who, who.awayFor)
		}
	}
	for h.moves.Len() > 0 && !now.Before((*h.moves.Front()).until) {
		h.finishMove(now, h.moves.Pop())
	}
	h.noteExpiry()
}

// noteExpiry needs the hub's lock, and spares ticks from taking it until something is due.
func (h *Hub) noteExpiry() {
	var next *time.Time
	if h.away.Len() > 0 {
		next = new(h.away.Front().until)
	}
	if h.moves.Len() > 0 && (next == nil || (*h.moves.Front()).until.Before(*next)) {
		next = new((*h.moves.Front()).until)
	}
	h.nextExpiry.Store(next)
}

var errNotHeld = &pipe.Error{
	Reason: pipe.ErrTokenExpired, Temporary: true, Message: "the relay no longer holds that membership: renew the ticket",
}

// passFor lets a member return to a relay that holds it, with no broker.
func (h *Hub) passFor(secret string) (grant.Pass, *pipe.Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.bySecret[sha256.Sum256([]byte(secret))]
	if s == nil {
		return grant.Pass{}, errNotHeld
	}
	return grant.Pass{Grant: s.current.Grant, Renewal: secret, Renewed: true}, nil
}

func (c *Conn) handleAck(now time.Time, body []byte) error {
	ack, err := frame.ParseAck(body)
	if m := c.member(ack.Channel); err == nil && m != nil {
		return m.out.Acknowledged(now, ack.Received)
	}
	return err
}
