package hub

import (
	"cmp"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/pipe"
)

const (
	// shedPause spaces sheddings that could not free enough, as each looks at every queue.
	shedPause = 100 * time.Millisecond
	// hurriedAssemblyLife takes the place of assemblyLife in a hub that is full.
	hurriedAssemblyLife = 500 * time.Millisecond
	// minDrag, in byte-seconds, spares those who only have a message or two on the way.
	minDrag = 1 << 10
	// unreadControl is more than a peer that reads leaves waiting.
	unreadControl = 256 << 10
)

var errShed = &pipe.Error{
	Reason: pipe.ErrSlowReceiver, Temporary: true, RetryAfter: time.Second,
	Message: "the relay is out of memory for queues (--" + limitflag.QueuedBytes + "), and this member was furthest behind: " +
		"keep reading the pipe's events, and check the link",
}

// shed brings a full hub down to seven eighths. Credit cannot be taken back, so senders can fill it however early it
// stops giving any. What is late anyway goes first, and then the receivers that hold the most for the longest.
func (h *Hub) shed(now time.Time) {
	if !h.memory.shedding.TryLock() {
		return
	}
	defer h.memory.shedding.Unlock()
	if now.Before(h.memory.shedAt) {
		return
	}
	type laggard struct {
		*member
		drag float64
	}
	var laggards []laggard
	for _, m := range h.strainedMembers() {
		m.expireAssembly(now, hurriedAssemblyLife)
		if m.conn.box.ControlBacklog() > unreadControl {
			h.limits.Refused.By(limitflag.QueuedBytes)
			m.conn.box.Abandon()
		}
		if drag := m.drag(now); drag > 0 {
			laggards = append(laggards, laggard{m, drag})
		}
	}
	slices.SortFunc(laggards, func(a, b laggard) int { return cmp.Compare(b.drag, a.drag) })
	goal := h.limits.QueuedBytes - h.limits.QueuedBytes/8
	for _, l := range laggards {
		if h.Queued() <= goal || l.drag < minDrag {
			break
		}
		h.limits.Refused.By(limitflag.QueuedBytes)
		l.conn.expel(now, l.member, errShed)
	}
	if h.Queued() > goal {
		h.memory.shedAt = now.Add(shedPause)
	}
}

// strainedMembers leaves out those of the apps that are spared.
func (h *Hub) strainedMembers() (members []*member) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.matches {
		if h.strainOn(h.memory.accountOf(m.App)) > easy {
			members = append(members, m.roster()...)
		}
	}
	return members
}

func (m *member) drag(now time.Time) float64 {
	m.pipe.mu.Lock()
	defer m.pipe.mu.Unlock()
	drag := m.out.Drag(now)
	for e := range m.streams {
		drag += e.out.Drag(now)
	}
	return drag
}
