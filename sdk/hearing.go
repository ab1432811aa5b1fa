package sdk

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

const (
	// hearingRate leaves the relay room for changes that bunch up on their way. Those that come faster are merged.
	hearingRate = pipe.MaxHearingRate / 2
	// hearingBurst is a whole table, and well under what a connection lets wait.
	hearingBurst = pipe.MaxHearingSize + frame.MaxBodySize
	// emptyListLife is how long an emptied list is sent again, as its first copy may have been lost with a connection.
	emptyListLife = time.Minute
)

// hearingTable is a director's copy of its pipe's table.
type hearingTable struct {
	lists    map[string]*hearingList
	unsent   map[string]*hearingList
	size     int
	pace     *rate.Limiter
	prunedAt time.Time
}

type hearingList struct {
	frame.List
	size, sentSize int
	sentAt         time.Time
}

func listSize(listener string, speakers []string) int {
	if len(speakers) == 0 {
		return 0
	}
	return pipe.HearingSize(listener, speakers)
}

// SetHearing replaces the named listeners' lists in the pipe's hearing table, as a director may do each tick. It never
// waits. Only what has changed is sent, and the whole table again after a reconnection. Players need not be in the pipe.
//
// It fails with [pipe.ErrNotPermitted], with [pipe.ErrLimitReached] past [pipe.MaxHeard] or [pipe.MaxHearingSize], or
// with the reason that the pipe closed for. It then changes nothing.
func (p *Pipe) SetHearing(hears map[string][]string) error {
	for listener, speakers := range hears {
		if len(speakers) > pipe.MaxHeard {
			return pipe.ErrLimitReached.Errorf("a list holds at most %d speakers: list the nearest", pipe.MaxHeard)
		}
		for _, name := range append([]string{listener}, speakers...) {
			if err := pipe.CheckName(name); err != nil {
				return fmt.Errorf("a name in the hearing table %w", err)
			}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.err != nil:
		return p.err
	case !p.role.Director:
		return pipe.ErrNotPermitted.Errorf(`only a member whose ticket says "director": true may write the hearing table`)
	}
	if err := p.hearing.set(hears); err != nil || p.channel == nil {
		return err
	}
	p.hearing.send(time.Now(), p.channel)
	return nil
}

func (t *hearingTable) set(hears map[string][]string) error {
	size := t.size
	for listener, speakers := range hears {
		if size += listSize(listener, speakers); t.lists[listener] != nil {
			size -= t.lists[listener].size
		}
	}
	if size > pipe.MaxHearingSize {
		return pipe.ErrLimitReached.Errorf("a hearing table holds at most %d bytes: empty some lists", pipe.MaxHearingSize)
	}
	if t.size = size; t.lists == nil {
		t.lists, t.unsent, t.pace = map[string]*hearingList{}, map[string]*hearingList{}, rate.NewLimiter(hearingRate, hearingBurst)
	}
	for listener, speakers := range hears {
		if l := t.lists[listener]; l == nil || !slices.Equal(l.Speakers, speakers) {
			l = cmp.Or(l, new(hearingList))
			l.List, l.size = frame.List{Listener: listener, Speakers: slices.Clone(speakers)}, listSize(listener, speakers)
			t.lists[listener], t.unsent[listener] = l, l
		}
	}
	return nil
}

func (t *hearingTable) sendAllAgain() { maps.Copy(t.unsent, t.lists) }

// send writes as much as the rate and the connection allow. The channel's watcher comes back for the rest.
func (t *hearingTable) send(now time.Time, ch *channel) {
	if len(t.unsent) == 0 || ch.conn.box.ControlBytes() > frame.MaxBodySize {
		return
	}
	// Those that shrink go first, so that the relay's table is never over its limit on the way.
	lists := slices.SortedFunc(maps.Values(t.unsent), func(a, b *hearingList) int {
		return cmp.Or(cmp.Compare(a.size-a.sentSize, b.size-b.sentSize), cmp.Compare(a.Listener, b.Listener))
	})
	const room = frame.MaxBodySize - 16 // beside the channel and the count
	change, used := frame.Hearing{Channel: ch.id}, 0
	for _, l := range lists {
		cost := pipe.HearingSize(l.Listener, l.Speakers)
		if !t.pace.AllowN(now, cost) {
			break
		}
		if used += cost; used > room {
			outbox.Control(ch.conn.box, change)
			change.Lists, used = nil, cost
		}
		change.Lists, l.sentSize, l.sentAt = append(change.Lists, l.List), l.size, now
		delete(t.unsent, l.Listener)
	}
	if len(change.Lists) > 0 {
		outbox.Control(ch.conn.box, change)
	}
	if len(t.unsent) == 0 && now.Sub(t.prunedAt) >= emptyListLife {
		t.prunedAt = now
		maps.DeleteFunc(t.lists, func(_ string, l *hearingList) bool { return l.size == 0 && now.Sub(l.sentAt) >= emptyListLife })
	}
}

func (ch *channel) sendHearing(now time.Time) {
	ch.pipe.mu.Lock()
	defer ch.pipe.mu.Unlock()
	if ch.live() {
		ch.pipe.hearing.send(now, ch)
	}
}
