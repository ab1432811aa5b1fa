package sdk

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// awayDelay spares the game news of members who reach a new relay a moment after it does.
const awayDelay = time.Second

// peer is another member, as one channel knows it on one of that member's connections.
type peer struct {
	Member
	*contact
	intro  frame.MemberJoined
	number uint64
	id     uint64 // 0 while it is missing from this relay

	lastSeq uint64 // of the newest sequenced message delivered
	large   frame.Assembly
	taken   [pipe.Sequenced + 1]uint64 // the highest Seq of each delivery that the game has taken
	counts  [pipe.Sequenced + 1]uint64 // how many messages of each delivery have been addressed to it
	listed  uint64                     // the last list that named it
	pair    *pair                      // nil unless the relay allows a direct path
}

// mayIntroduce reports whether a number may yet be introduced. A listed member hears of earlier members late.
func (ch *channel) mayIntroduce(number uint64) bool {
	return number > ch.newest || ch.conn.can(frame.CanHaveRoles)
}

func (ch *channel) onMemberJoined(now time.Time, f frame.MemberJoined) error {
	m := &peer{Member: Member{Player: f.Player, Permissions: f.Permissions, Away: f.Away, Metadata: f.Metadata}, intro: f, number: f.Member, id: cmp.Or(f.ID, f.Member)}
	old, before := ch.pipe.members[f.Player], ch.byID[m.id]
	taken := !ch.mayIntroduce(f.Member) || cmp.Or(ch.peers[f.Member], before) != before
	if !f.Away && taken || before != nil && before.Player != f.Player || ch.live() && old != nil && old.id != 0 && old != before {
		return pipe.ErrProtocol.Errorf("member %d was introduced twice, or out of order", f.Member)
	}
	if before != nil {
		ch.disconnect(now, before)
	}
	if ch.byID[m.id] = m; !f.Away {
		ch.peers[m.number], ch.newest = m, max(ch.newest, m.number)
	}
	if ch.live() {
		ch.meet(old, m)
		ch.sync(now, m)
		ch.releaseEarly(now)
	}
	return nil
}

// adoptRoster makes the channel's roster the pipe's, and reports how it differs from the one before.
func (ch *channel) adoptRoster(now time.Time, sameMembership bool) {
	p, introduced := ch.pipe, map[string]bool{}
	members := slices.SortedFunc(maps.Values(ch.byID), func(a, b *peer) int { return cmp.Compare(a.number, b.number) })
	for _, m := range members {
		introduced[m.Player] = true
	}
	for _, player := range slices.Sorted(maps.Keys(p.members)) {
		old := p.members[player]
		if old.parts = nil; !sameMembership {
			old.id, old.missingSince, p.missing[player] = 0, now, old
		}
		if mayCome := old.id == 0 && old.grant != 0 && ch.resumes; !introduced[player] && !mayCome {
			ch.dismiss(old, nil)
		}
	}
	for _, m := range members {
		ch.meet(p.members[m.Player], m)
	}
	ch.sync(now, members...)
}

// meet puts a member in the pipe's roster, in place of any that its player had there.
func (ch *channel) meet(old, m *peer) {
	p, isNew := ch.pipe, old == nil || old.id != m.id
	switch {
	case !isNew, old != nil && old.returnsIn(m.intro) && (old.id != 0 || !m.intro.NoReplay):
		m.contact = old.contact
		ch.reportChanges(old, m)
	case old != nil && old.id == 0 && (old.grant == 0 || m.intro.Grant == 0 || m.intro.NoReplay):
		m.contact = newContact(m.intro) // nobody can tell what it sent meanwhile
		ch.reportGap(m.Player, errUnknownLoss)
		ch.reportChanges(old, m)
	default:
		if old != nil {
			ch.dismiss(old, nil)
		}
		m.contact = p.departed.recall(m.intro)
		ch.emit(Event{Kind: EventJoined, From: m.Player})
		ch.reportChanges(&peer{Member: Member{Permissions: m.Permissions}}, m)
	}
	if isNew {
		m.syncing, m.reported = m.intro.Sync, false
	}
	p.members[m.Player] = m
	delete(p.missing, m.Player)
	p.noteFilters(m)
}

func (ch *channel) reportChanges(old, m *peer) {
	if m.Away && !old.Away {
		ch.emit(Event{Kind: EventAway, From: m.Player})
	} else if old.Away && !m.Away {
		ch.emit(Event{Kind: EventBack, From: m.Player})
	}
	if old.Permissions != m.Permissions {
		ch.emit(Event{Kind: EventPermissions, From: m.Player})
	}
}

var (
	errLost        = pipe.ErrMessagesLost.Errorf("reliable messages from that member were lost: too many waited, or for too long")
	errUnknownLoss = pipe.ErrMessagesLost.Errorf("reliable messages from that member may have been lost with a relay, and it cannot send them again")
)

func (ch *channel) reportGap(sender string, cause *pipe.Error) {
	if ch.pipe.reportsGaps && !ch.pipe.blocked[sender] {
		ch.emit(Event{Kind: EventGap, From: sender, Err: cause})
	}
}

// filters reports whether the relay withholds a member's messages from this one on purpose.
func (p *Pipe) filters(m *peer) bool {
	return p.blocked[m.Player] || !m.Permissions.Send || !p.permissions.Receive
}

func (p *Pipe) noteFilters(m *peer) {
	if p.filters(m) {
		m.filtered = [2]bool{true, true}
	}
}

// dismiss takes a member out of the pipe's roster. The cause is nil if it is not known.
func (ch *channel) dismiss(m *peer, cause *pipe.Error) {
	p, event := ch.pipe, Event{Kind: EventLeft, From: m.Player}
	if (m.id == 0 || m.syncing && !m.reported) && !p.filters(m) {
		ch.reportGap(m.Player, errUnknownLoss)
	}
	if cause != nil {
		event.Err = cause
	}
	if m.grant != 0 && (cause == nil || !isFinal(cause)) {
		p.departed.add(m)
	}
	delete(p.members, m.Player)
	delete(p.missing, m.Player)
	ch.emit(event)
}

// disconnect ends what a member has only while it has a connection.
func (ch *channel) disconnect(now time.Time, m *peer) {
	if ch.peers[m.number] == m {
		delete(ch.peers, m.number)
		ch.unpair(now, m, errOtherLeft)
	}
}

func (ch *channel) onMemberAway(now time.Time, f frame.MemberAway) error {
	if m := ch.byID[f.ID]; m != nil && !m.Away {
		ch.disconnect(now, m)
		if m.Away = true; ch.live() {
			ch.emit(Event{Kind: EventAway, From: m.Player, Err: &pipe.Error{Reason: f.Reason, Remote: true}})
		}
	}
	return nil
}

func (ch *channel) onMemberLeft(now time.Time, f frame.MemberLeft) error {
	if m := ch.byID[f.Member]; m != nil {
		delete(ch.byID, f.Member)
		if ch.disconnect(now, m); ch.live() {
			ch.dismiss(m, &pipe.Error{Reason: f.Reason, Remote: true})
		}
	}
	return nil
}

func (ch *channel) onPermitted(now time.Time, f frame.Permitted) error {
	p := ch.pipe
	if m := ch.byID[f.Member]; m != nil {
		if m.Permissions = f.Permissions; ch.live() {
			p.noteFilters(m)
		}
		ch.emit(Event{Kind: EventPermissions, From: m.Player})
	} else if f.Member == ch.ownID {
		p.permissions = f.Permissions
		for _, m := range p.members {
			p.noteFilters(m)
		}
		ch.emit(Event{Kind: EventPermissions, From: p.player})
	}
	ch.closeForbiddenStreams(now)
	return nil
}

// expireMissing reports the members who have not reached this relay, and gives up on them after its hold.
func (ch *channel) expireMissing(now time.Time) {
	p := ch.pipe
	p.mu.Lock()
	defer p.mu.Unlock()
	if !ch.live() || len(p.missing) == 0 {
		return
	}
	for _, player := range slices.Sorted(maps.Keys(p.missing)) {
		switch m := p.missing[player]; {
		case now.Sub(m.missingSince) >= ch.hold:
			ch.dismiss(m, &pipe.Error{Reason: pipe.ErrConnectionLost, Message: "it did not come to the new relay in time"})
		case now.Sub(m.missingSince) >= awayDelay && !m.Away:
			m.Away = true
			ch.emit(Event{Kind: EventAway, From: player})
		}
	}
	p.releaseKept(now)
}
