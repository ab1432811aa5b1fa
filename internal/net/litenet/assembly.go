package litenet

import (
	"time"

	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/net/litenet/wire"
)

// assembly joins fragments. A sender's parts are consecutive and the channel is ordered, so one is enough.
type assembly struct {
	message  *buffer // nil between messages
	expected wire.Fragment
	charged  int // against the shared budget

	waitingSince time.Time // for the next part or, once charged, for the next memory.Unreserved bytes
	retryAt      time.Time // zero unless the connection is held back for want of budget
}

func (a *assembly) complete() bool { return a.message != nil && a.expected.Part == a.expected.Total }

// mostBytes is the size that the message cannot pass.
func (a *assembly) mostBytes(limit int) int {
	return min(int(a.expected.Total)*wire.MaxDatagram, limit)
}

// reserveAssembly says whether the next packet may be taken. If not, the sender waits as it does in a pause. A large
// message reserves all that it can need at once, so those that wait hold nothing that another is waiting for.
func (c *conn) reserveAssembly(now time.Time) bool {
	a := &c.assembly
	a.retryAt = time.Time{}
	if a.message == nil || a.charged > 0 || len(c.entries) > 0 || c.state == ended {
		return true
	}
	next := (*c.receiver.held.Front()).data
	if !next.Fragmented() || len(a.message.bytes)+len(next.Body()) <= memory.Unreserved {
		return true
	}
	if cost := a.mostBytes(c.maxMessageSize); c.memory.Reserve(cost) {
		a.charged, a.waitingSince = cost, now
		return true
	}
	a.retryAt = now.Add(memory.RetryInterval)
	return false
}

// addFragment takes the next fragment. It returns a reason if the connection must end.
func (c *conn) addFragment(now time.Time, packet wire.Packet) Reason {
	a, env, limit := &c.assembly, c.env, c.maxMessageSize
	fragment, chunk := packet.Fragment(), packet.Body()
	if fragment.Part == 0 && fragment.Total > 0 {
		if a.message != nil {
			env.drops.Add(dropBadFragment) // the unfinished message that this one displaces
			a.discard(&c.memory)
		}
		a.message, a.expected = newBuffer(), fragment
	}
	if a.message == nil || fragment != a.expected {
		env.drops.Add(dropBadFragment)
		return ""
	}
	size := len(a.message.bytes) + len(chunk)
	if size > limit {
		return ReasonTooLarge
	}
	if size > cap(a.message.bytes) {
		a.grow(size, limit)
	}
	if a.charged == 0 || size/memory.Unreserved > len(a.message.bytes)/memory.Unreserved { // a trickle must not keep its charge
		a.waitingSince = now
	}
	a.message.bytes = append(a.message.bytes, chunk...)
	a.expected.Part++
	return ""
}

// grow goes by what has arrived, never by the count that the sender declared.
func (a *assembly) grow(size, limit int) {
	capacity := min(2*size, a.mostBytes(limit))
	if size <= memory.Unreserved {
		capacity = min(capacity, memory.Unreserved)
	}
	a.message.bytes = append(make([]byte, 0, capacity), a.message.bytes...)
}

func (a *assembly) discard(share *memory.Share) {
	if a.charged > 0 {
		share.Release(a.charged)
	}
	a.message.release()
	*a = assembly{}
}
