package hub

import (
	"cmp"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// rulesLifetime keeps an empty match's rules until every token that they could concern has expired.
const rulesLifetime = api.MaxTTL + time.Minute

// Apply adds to a match's rules, and enforces them on its members and on all who join later.
func (h *Hub) Apply(now time.Time, target grant.Match, rules grant.Rules) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.apply(now, h.match(target), rules)
}

// AddRules is Apply for new rules that are made on this relay, and lack their At.
func (h *Hub) AddRules(now time.Time, target grant.Match, rules ...grant.Rule) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.match(target)
	last := m.Rules.Latest()
	for _, who := range m.roster() {
		last = max(last, who.ID)
	}
	added, err := m.Rules.With(grant.Rise(now, last), rules...)
	if err == nil {
		h.apply(now, m, added)
	}
	return err
}

func (h *Hub) apply(now time.Time, m *match, rules grant.Rules) {
	h.forgetRules(now)
	merged := m.Rules.Merge(rules).Pruned(now)
	if merged.Equal(m.Rules) {
		return
	}
	if m.Rules = merged; merged.Ended {
		h.dissolve(now, m, merged.Refusal(grant.Grant{}))
		h.log(now, grant.Activity{Kind: grant.Ended, Match: m.Match, Message: merged.Message})
		return
	}
	for _, who := range m.roster() {
		hearing := merged.Hearing(who.Grant)
		if cause := cmp.Or(merged.Refusal(who.Grant), who.mayHave(hearing)); cause != nil {
			h.expel(now, who, cause)
		} else {
			who.pipe.permit(now, who, merged.Permissions(who.Grant), hearing)
		}
	}
	h.count(now, m, 0)
}

// permit changes what a member may do, and tells all who see it.
func (p *pipeState) permit(now time.Time, m *member, allowed pipe.Permissions, hearing pipe.Hearing) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.setHearing(now, hearing); m.allowed == allowed {
		return
	}
	m.allowed = allowed
	m.closeForbiddenStreams(now)
	for _, other := range p.members {
		if other != m && !other.sees(m) {
			continue
		}
		other.noteTold(m)
		if name, known := other.nameOf(m); known && !other.gone {
			outbox.Control(other.conn.box, frame.Permitted{Channel: other.channel, Member: name, Permissions: allowed})
		}
	}
}

// dormant is a match that is kept, with no members, for its rules or its hearing tables.
type dormant struct {
	match *match
	until time.Time
}

func (h *Hub) keepRules(now time.Time, m *match) {
	if m.keptUntil.IsZero() {
		h.dormant.Push(dormant{m, now.Add(rulesLifetime)})
	}
	m.keptUntil = now.Add(rulesLifetime)
}

func (h *Hub) forgetRules(now time.Time) {
	for h.dormant.Len() > 0 && now.After(h.dormant.Front().until) {
		m := h.dormant.Pop().match
		expired := now.After(m.keptUntil)
		switch m.keptUntil = (time.Time{}); {
		case m.Members > 0:
		case !expired:
			h.keepRules(now, m)
		case h.matches[m.Instance] == m:
			m.dropTables()
			delete(h.matches, m.Instance)
		}
	}
}

// Members describes who is in a match, by pipe and then by player.
func (h *Hub) Members(instance string) []api.MatchMember {
	h.mu.Lock()
	roster := h.match(grant.Match{Instance: instance}).roster()
	members := make([]api.MatchMember, len(roster))
	for i, who := range roster {
		// Permissions and records change only with the hub locked too.
		members[i] = api.MatchMember{Player: who.Player, Pipe: who.Pipe, Permissions: who.allowed, JoinedAt: who.joinedAt, Away: who.gone}
		members[i].Role = who.Role
		members[i].Hearing = who.hearing
		members[i].Link.Reconnects = who.record.admitted - 1
	}
	h.mu.Unlock()

	for i, who := range roster {
		link := &members[i].Link
		link.Drops = who.conn.box.Drops.Counts().ByName()
		if describe := who.conn.Describe; describe != nil {
			describe(link)
		}
	}
	slices.SortFunc(members, func(a, b api.MatchMember) int {
		return cmp.Or(cmp.Compare(a.Pipe, b.Pipe), cmp.Compare(a.Player, b.Player))
	})
	return members
}
