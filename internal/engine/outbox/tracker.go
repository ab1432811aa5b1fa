package outbox

import (
	"sync"
	"time"
)

// Tracker adds up the acknowledgements of one sender's messages, and tells that sender. A message is delivered once no
// outbox holds it, so the cost is the same for each message, however many members there are.
type Tracker struct {
	mu             sync.Mutex // taken before an outbox's
	sender         *Channel   // nil while there is nobody to tell
	received       uint64
	oldest, newest *Message // of those not delivered
}

// tracked is a message's place in its tracker's list.
type tracked struct {
	by           *Tracker
	position     uint64
	older, newer *Message
}

// Received counts the messages added.
func (t *Tracker) Received() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.received
}

// ReportTo names the sender's channel, which may be nil.
func (t *Tracker) ReportTo(now time.Time, sender *Channel) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sender = sender
	t.report(now)
}

// Add takes the last part of a message, before its first push.
func (t *Tracker) Add(now time.Time, m *Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.received++
	if m.tracked = (tracked{by: t, position: t.received, older: t.newest}); t.newest == nil {
		t.oldest = m
	} else {
		t.newest.tracked.newer = m
	}
	t.newest = m
	t.report(now)
}

func (t *Tracker) remove(now time.Time, m *Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	older, newer := m.tracked.older, m.tracked.newer
	if m.tracked = (tracked{}); newer == nil {
		t.newest = older
	} else {
		newer.tracked.older = older
	}
	if older != nil {
		older.tracked.newer = newer
		return
	}
	t.oldest = newer
	t.report(now)
}

func (t *Tracker) report(now time.Time) {
	delivered := t.received
	if t.oldest != nil {
		delivered = t.oldest.tracked.position - 1
	}
	if t.sender != nil && t.received > 0 {
		t.sender.Acknowledge(now, t.received, delivered)
	}
}
