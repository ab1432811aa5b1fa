package hub

import (
	"maps"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// Hidden members are numbered from here, so that they leave no gap among the others.
const firstHiddenNumber = 1 << 40

// takesFrom is the one answer to whether a member gets what another sends it, by any path.
func (m *member) takesFrom(sender *member) bool { return m.permits(sender) && m.sees(sender) }

// permits is the part of takesFrom that the member itself knows of.
func (m *member) permits(sender *member) bool {
	return m != sender && m.allowed.Receive && !m.blocked[sender.Player]
}

// sees reports whether m may learn, by any frame, what another member is doing now.
func (m *member) sees(other *member) bool {
	return !other.Hidden && (m.hearing != pipe.HearListed || m.heard[other.Player])
}

// replaysWith reports whether two members make good each other's losses on a new relay. That would tell each of the other,
// and a list may not be what it was when a message was sent.
func (m *member) replaysWith(other *member) bool {
	return !m.Hidden && !other.Hidden && m.hearing != pipe.HearListed && other.hearing != pipe.HearListed
}

// mayHave says why a member's client cannot have a kind of hearing.
func (m *member) mayHave(hearing pipe.Hearing) *pipe.Error {
	if hearing == pipe.HearListed && (!m.resumes || m.conn.capabilities&frame.CanHaveRoles == 0) {
		return pipe.ErrUnsupportedVersion.Errorf(`this client is too old for "hearing": "listed": upgrade the SDK`)
	}
	return nil
}

// noteTold keeps a listed member's view in step with what it has been sent.
func (m *member) noteTold(other *member) {
	if m.view != nil && other != m {
		m.view[other.Player] = m.introduction(other)
	}
}

// catchUp tells a listed member what has become of a player while that was off its list.
func (m *member) catchUp(now time.Time, player string) {
	told, knew := m.view[player]
	other := m.pipe.byPlayer[player]
	if other == m || other != nil && other.Hidden {
		other = nil
	}
	if knew && (other == nil || other.id != told.ID) {
		m.tellLeft(time.Time{}, told, pipe.ErrLeft)
		knew = false
	}
	switch {
	case other == nil:
	case !knew:
		m.pruneView()
		if delete(m.departed, player); m.out.Forget(now, player) {
			m.tellLost(now, player)
		}
		m.introduce(time.Time{}, other)
	case told.Member != other.number || told.Away != (other.awayFor != "") || told.Permissions != other.allowed:
		m.introduce(time.Time{}, other)
	}
}

// loseSightOf follows a player's going off m's list. From here on, nothing that it does may show in what m is sent.
func (m *member) loseSightOf(now time.Time, player string) {
	m.speakers = slices.DeleteFunc(m.speakers, func(p place) bool { return p.player == player })
	other := m.pipe.byPlayer[player]
	if other == nil || other == m {
		return
	}
	other.out.Disown(now, m.Player, m.conn.sent.Parent)
	if i := slices.IndexFunc(m.sending.to, func(r recipient) bool { return r.membership == other.membership }); i >= 0 {
		m.sending.unseen = append(m.sending.unseen, m.sending.to[i])
		m.sending.to = slices.Delete(m.sending.to, i, i+1)
	}
}

// pruneView bounds the members that m believes to be there. It takes more comings and goings than any one match has.
func (m *member) pruneView() {
	if len(m.view) < 2*MaxMembers {
		return
	}
	for _, told := range m.view {
		if m.pipe.byID[told.ID] == nil {
			m.tellLeft(time.Time{}, told, pipe.ErrLeft)
		}
	}
}

// tellLeft follows what the other member has queued for m, which can resume.
func (m *member) tellLeft(deadline time.Time, other frame.MemberJoined, reason pipe.Reason) {
	m.out.PushLast(deadline, other.Player, frame.MemberLeft{Channel: m.channel, Member: other.ID, Reason: reason})
	m.noteDeparture(other, reason)
	delete(m.view, other.Player)
}

// setHearing needs the pipe's lock. Only the member itself may be told anything, and only of what it now sees.
func (m *member) setHearing(now time.Time, hearing pipe.Hearing) {
	if hearing == m.hearing {
		return
	}
	was := m.hearing
	m.hearing = hearing
	switch {
	case hearing == pipe.HearListed:
		m.view = map[string]frame.MemberJoined{}
		for _, other := range m.pipe.members[:m.pipe.visible] {
			if m.noteTold(other); !m.sees(other) {
				m.loseSightOf(now, other.Player)
			}
		}
	case was == pipe.HearListed:
		for _, player := range slices.Concat(slices.Sorted(maps.Keys(m.view)), slices.Sorted(maps.Keys(m.pipe.byPlayer))) {
			m.catchUp(now, player)
		}
		m.view = nil
	}
	m.pipe.rosterChanged(now)
}

// rosterChanged follows a change in who is a member, or in how one hears.
func (p *pipeState) rosterChanged(now time.Time) {
	clear(p.overhearers)
	p.overhearers = p.overhearers[:0]
	for _, m := range p.members {
		if m.hearing == pipe.HearEverything {
			p.overhearers = append(p.overhearers, m)
		}
	}
	p.pairUp(now)
}
