package hub

import (
	"time"

	"github.com/culvert/culvert/internal/control/grant"
)

// ApplyLists merges a broker's lists into the hub's copy of them, and enforces those that are new to it. Whole says that
// they are all that the store has, so any others are offered back to it in the match's next change.
func (h *Hub) ApplyLists(now time.Time, target grant.Match, lists grant.Lists, whole bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.forgetRules(now)
	m := h.match(target)
	if m.Rules.Ended || target.Generation < m.Generation {
		return
	}
	m.account = h.memory.accountOf(m.App)
	m.place(now, target.Generation)
	anyReplaced := false
	for _, list := range lists {
		// Generations and lists are stamped from one series, so an earlier list is from before the match came here.
		if !m.stored.Holds(list) && m.setList(now, list, list.At <= m.Generation) {
			anyReplaced = true
		}
	}
	if m.stored = m.stored.Merge(lists); anyReplaced {
		m.emptyReplaced()
	}
	m.Hearing, m.Roles = m.stored.Digest(), m.Roles || len(m.stored) > 0
	m.offering = m.offering || whole && m.Hearing != lists.Digest()
	h.count(now, m, 0)
}

// noteReplaced follows a director's write over a broker's list.
func (h *Hub) noteReplaced(now time.Time, instance string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if m := h.matches[instance]; m != nil {
		m.emptyReplaced()
		h.count(now, m, 0)
	}
}

// emptyReplaced has the store forget the lists that a director has replaced, or the next relay would enforce them.
func (m *match) emptyReplaced() {
	emptied, changed := m.stored.Empty(func(list grant.List) (directed bool) {
		m.withTable(list.Pipe, func(_ *pipeState, t *table) { directed = t.lists[list.Listener].directed })
		return directed
	})
	if changed {
		m.stored, m.Hearing, m.offering = emptied, emptied.Digest(), true
	}
}

// place notes a placement of the match here. Lists from an earlier one may have been replaced while the match was
// elsewhere, so their listeners hear nobody until the broker has sent them again.
func (m *match) place(now time.Time, generation uint64) {
	if generation <= m.Generation {
		return
	}
	for _, old := range m.stored {
		m.withTable(old.Pipe, func(p *pipeState, t *table) {
			if !t.lists[old.Listener].directed {
				t.set(now, p, old.Listener, list{writtenAt: now})
			}
		})
	}
	m.Generation, m.stored, m.Hearing = generation, nil, 0
}

func (m *match) withTable(pipeName string, change func(*pipeState, *table)) {
	p, t := m.pipes[pipeName], m.tableOf(pipeName)
	if m.tables[pipeName] = t; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
	}
	change(p, t)
}
