package hub

import (
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/pipe"
)

// emptyListLife is how long an empty list is kept, so that a write which it overtook cannot undo it.
const emptyListLife = time.Minute

// table is one pipe's hearing table. It outlives the pipe's members. The pipe's lock guards it while there is a pipe, and
// otherwise the hub's.
type table struct {
	lists    map[string]list // by listener
	size     int
	prunedAt time.Time
	account  *memory.Account // its app's
}

type list struct {
	speakers  map[string]bool
	size      int
	directed  bool // a director wrote it
	writtenAt time.Time
}

// What a list takes beside its names: its map, and a slot for each speaker, where half may be empty.
const (
	listOverhead    = 256
	speakerOverhead = 40
)

func (l list) memory() int {
	if l.size == 0 {
		return 0
	}
	return l.size + listOverhead + len(l.speakers)*speakerOverhead
}

// newList counts an empty list as nothing, so that a full table can always be emptied.
func newList(now time.Time, from frame.List) list {
	l := list{writtenAt: now}
	if len(from.Speakers) > 0 {
		l.speakers, l.size = make(map[string]bool, len(from.Speakers)), pipe.HearingSize(from.Listener, from.Speakers)
	}
	for _, speaker := range from.Speakers {
		l.speakers[speaker] = true
	}
	return l
}

// set replaces a list, and tells its listener of the speakers that are new to it. The pipe may be nil.
func (t *table) set(now time.Time, p *pipeState, listener string, l list) {
	if t.lists == nil {
		t.lists = map[string]list{}
	}
	old := t.lists[listener]
	t.lists[listener], t.size = l, t.size+l.size-old.size
	t.account.Add(l.memory() - old.memory())
	if now.Sub(t.prunedAt) >= emptyListLife {
		t.prunedAt = now
		t.remove(func(l list) bool { return l.size == 0 && now.Sub(l.writtenAt) >= emptyListLife })
	}
	if p == nil || p.byPlayer[listener] == nil {
		return
	}
	m := p.byPlayer[listener]
	if m.heard = l.speakers; m.hearing == pipe.HearListed {
		for speaker := range l.speakers {
			if !old.speakers[speaker] {
				m.catchUp(now, speaker)
			}
		}
		for speaker := range old.speakers {
			if !l.speakers[speaker] {
				m.loseSightOf(now, speaker)
			}
		}
	}
}

func (t *table) remove(chosen func(list) bool) {
	maps.DeleteFunc(t.lists, func(_ string, l list) bool {
		if chosen(l) {
			t.size -= l.size
			t.account.Add(-l.memory())
		}
		return chosen(l)
	})
}

func (m *match) tableOf(pipeName string) *table {
	if t := m.tables[pipeName]; t != nil {
		return t
	}
	return &table{account: m.account}
}

func (m *match) dropTables() {
	for _, t := range m.tables {
		t.remove(func(list) bool { return true })
	}
	clear(m.tables)
}

// closePipe forgets a pipe that has emptied. A director writes its lists again when it comes back.
func (m *match) closePipe(name string) {
	t := m.pipes[name].table
	if t.remove(func(l list) bool { return l.directed }); len(t.lists) == 0 {
		delete(m.tables, name)
	}
	delete(m.pipes, name)
}

// setList takes a list that a broker has stored, and has bounded. Restoring says that it is not news but from the table of
// a match that has moved here, which must not undo what a director has written. It then reports that a director has replaced it.
func (m *match) setList(now time.Time, stored grant.List, restoring bool) (replaced bool) {
	m.withTable(stored.Pipe, func(p *pipeState, t *table) {
		if replaced = restoring && t.lists[stored.Listener].directed; !replaced {
			t.set(now, p, stored.Listener, newList(now, frame.List{Listener: stored.Listener, Speakers: stored.Speakers}))
		}
	})
	return replaced
}

func (c *Conn) handleHearing(now time.Time, body []byte) error {
	change, err := frame.ParseHearing(body)
	if err != nil {
		return err
	}
	m := c.member(change.Channel)
	if m == nil {
		return c.stray(now, len(body))
	}
	replacedStored, err := m.pipe.direct(now, m, change.Lists)
	if replacedStored {
		c.hub.noteReplaced(now, m.Match.Instance)
	}
	return err
}

// direct takes all of a director's lists, or none. It reports whether any replaced one that a broker has stored.
func (p *pipeState) direct(now time.Time, from *member, lists []frame.List) (replacedStored bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if from.gone {
		return false, nil
	}
	written, growth := 0, 0
	replaced := make(map[string]bool, len(lists))
	for _, l := range lists {
		size := pipe.HearingSize(l.Listener, l.Speakers)
		if written += size; len(l.Speakers) > 0 {
			growth += size
		}
		if !replaced[l.Listener] {
			replaced[l.Listener], growth = true, growth-p.table.lists[l.Listener].size
		}
	}
	if from.record.directing == nil && from.Director {
		from.record.directing = rate.NewLimiter(pipe.MaxHearingRate, pipe.MaxHearingRate)
	}
	switch {
	case !from.Director:
		from.refuseLists(now, drop.NotPermitted, pipe.ErrNotPermitted.Errorf(`only a member whose ticket says "director": true may write the hearing table`))
	case growth > 0 && p.table.size+growth > pipe.MaxHearingSize:
		from.refuseLists(now, drop.TooLarge, pipe.ErrLimitReached.Errorf("a hearing table holds at most %d bytes: empty some lists", pipe.MaxHearingSize))
	case growth > 0 && p.table.size+growth > modestUse && from.conn.hub.pressureOn(p.table.account) >= highPressure:
		cause := from.conn.hub.refuse(limitflag.QueuedBytes, "the relay is short of memory, so a large hearing table may not grow: try again shortly")
		cause.Temporary = true
		from.refuseLists(now, drop.Backlog, cause)
	case !from.record.directing.AllowN(now, written):
		from.refuseLists(now, drop.OverRate, pipe.ErrRateLimited.Errorf(
			"a director writes at most %d bytes of lists a second: send only those that change", pipe.MaxHearingRate))
	default:
		for _, news := range lists {
			old, l := p.table.lists[news.Listener], newList(now, news)
			l.directed, replacedStored = true, replacedStored || old.size > 0 && !old.directed
			p.table.set(now, p, news.Listener, l)
			if len(news.Speakers) == 0 && len(p.table.lists) > 2*MaxMembers { // they count for nothing, and must not pile up
				delete(p.table.lists, news.Listener)
			}
		}
		return replacedStored, nil
	}
	return false, from.waste(now, written)
}

func (m *member) refuseLists(now time.Time, reason drop.Reason, cause *pipe.Error) {
	if m.countRefusal(now, reason) {
		outbox.Control(m.conn.box, frame.Refused{Channel: m.channel, Cause: cause})
	}
}
