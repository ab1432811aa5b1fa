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
	// minByteSeconds spares those who only have a message or two on the way.
	minByteSeconds = 1 << 10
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
	type slowReceiver struct {
		*member
		byteSeconds float64
	}
	var slowReceivers []slowReceiver
	for _, m := range h.membersUnderPressure() {
		m.expireAssembly(now, hurriedAssemblyLife)
		if m.conn.box.ControlBacklog() > unreadControl {
			h.limits.Refused.By(limitflag.QueuedBytes)
			m.conn.box.Abandon()
		}
		if byteSeconds := m.byteSeconds(now); byteSeconds > 0 {
			slowReceivers = append(slowReceivers, slowReceiver{m, byteSeconds})
		}
	}
	slices.SortFunc(slowReceivers, func(a, b slowReceiver) int { return cmp.Compare(b.byteSeconds, a.byteSeconds) })
	goal := h.limits.QueuedBytes - h.limits.QueuedBytes/8
	for _, l := range slowReceivers {
		if h.Queued() <= goal || l.byteSeconds < minByteSeconds {
			break
		}
		h.limits.Refused.By(limitflag.QueuedBytes)
		l.conn.expel(now, l.member, errShed)
	}
	if h.Queued() > goal {
		h.memory.shedAt = now.Add(shedPause)
	}
}

// membersUnderPressure leaves out those of the apps that are spared.
func (h *Hub) membersUnderPressure() (members []*member) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.matches {
		if h.pressureOn(h.memory.accountOf(m.App)) > lowPressure {
			members = append(members, m.roster()...)
		}
	}
	return members
}

func (m *member) byteSeconds(now time.Time) float64 {
	m.pipe.mu.Lock()
	defer m.pipe.mu.Unlock()
	byteSeconds := m.out.ByteSeconds(now)
	for e := range m.streams {
		byteSeconds += e.out.ByteSeconds(now)
	}
	return byteSeconds
}
