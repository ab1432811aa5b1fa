package outbox

import (
	"time"

	"github.com/culvert/culvert/internal/limit/memory"
)

// ByteSeconds is how far behind a channel's peer is, in byte-seconds of reliable data. It first drops what is stale.
func (c *Channel) ByteSeconds(now time.Time) (byteSeconds float64) {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	for l := range c.lanes {
		l.small.dropStale(now)
		l.large.dropStale(now)
		for i := range l.reliable.Len() {
			byteSeconds += l.reliable.At(i).message.byteSeconds(now)
		}
		// A sender that leaves a message unfinished is not this peer's fault.
		for i, whole := 0, 0; whole < l.unacked; i++ {
			m := l.sent.At(i).message
			if byteSeconds += m.byteSeconds(now); !m.data.More {
				whole++
			}
		}
	}
	return byteSeconds
}

// ByteSeconds is as for a channel.
func (s *Stream) ByteSeconds(now time.Time) (byteSeconds float64) {
	s.box.mu.Lock()
	defer s.box.mu.Unlock()
	for i := range s.queue.Len() {
		byteSeconds += s.queue.At(i).byteSeconds(now)
	}
	return byteSeconds
}

// ControlBacklog is the bytes of control frames that the writer has yet to take.
func (o *Outbox) ControlBacklog() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.control)
}

// ChargeTo names who pays for control frames, waiting and to come, until they are taken or abandoned.
func (o *Outbox) ChargeTo(account *memory.Account) {
	o.mu.Lock()
	defer o.mu.Unlock()
	control := o.control
	o.setControl(nil)
	o.account = account
	o.setControl(control)
}

// Abandon frees the control frames. Nothing more is sent, and Err is not nil.
func (o *Outbox) Abandon() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.overflowed = true
	o.setControl(nil)
}

// setControl charges only for growth past what an idle connection keeps, so that steady traffic touches no account.
func (o *Outbox) setControl(control []byte) {
	if grown := max(cap(control), idleControl) - max(cap(o.control), idleControl); grown != 0 {
		o.account.Add(grown)
	}
	o.control = control
}
