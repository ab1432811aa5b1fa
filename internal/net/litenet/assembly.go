package litenet

import (
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

const (
	// FreeAssembly is what each connection may hold without drawing on the shared budget, so that peers who exhaust
	// the budget cannot stop everyone's ordinary messages.
	FreeAssembly = maxPooledBuffer
	// ReserveInterval is how often a connection that is held back asks the budget again.
	ReserveInterval = 50 * time.Millisecond
)

// assembly joins fragments. A sender's parts are consecutive and the channel is ordered, so one is enough.
type assembly struct {
	message  *buffer // nil between messages
	expected wire.Fragment
	charged  int64 // against the shared budget

	waitingSince time.Time // for the next part or, once charged, for the next FreeAssembly bytes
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
	a, env := &c.assembly, c.env
	a.retryAt = time.Time{}
	if a.message == nil || a.charged > 0 || len(c.entries) > 0 || c.state == ended {
		return true
	}
	next := (*c.receiver.held.Front()).data
	if !next.Fragmented() || len(a.message.bytes)+len(next.Body()) <= FreeAssembly {
		return true
	}
	if cost := int64(a.mostBytes(c.maxMessageSize)); env.reserve(cost, c.vital) {
		a.charged, a.waitingSince = cost, now
		return true
	}
	a.retryAt = now.Add(ReserveInterval)
	return false
}

// reserve draws on the budget for unfinished messages, if there is enough.
func (env *environment) reserve(cost int64, vital bool) bool {
	floor := int64(0)
	if !vital {
		if floor = env.vitalAssembly; env.queues.vitalFull() { // their messages are what fills the queues of vital peers
			return false
		}
	}
	if env.assemblyBudget.Add(-cost) >= floor {
		return true
	}
	env.assemblyBudget.Add(cost)
	return false
}

// add takes the next fragment. It returns a reason if the connection must end.
func (a *assembly) add(now time.Time, packet wire.Packet, limit int, env *environment) Reason {
	fragment, chunk := packet.Fragment(), packet.Body()
	if fragment.Part == 0 && fragment.Total > 0 {
		if a.message != nil {
			env.drops.add(dropBadFragment) // the unfinished message that this one displaces
			a.discard(env)
		}
		a.message, a.expected = newBuffer(), fragment
	}
	if a.message == nil || fragment != a.expected {
		env.drops.add(dropBadFragment)
		return ""
	}
	size := len(a.message.bytes) + len(chunk)
	if size > limit {
		return ReasonTooLarge
	}
	if size > cap(a.message.bytes) {
		a.grow(size, limit)
	}
	if a.charged == 0 || size/FreeAssembly > len(a.message.bytes)/FreeAssembly { // a trickle must not keep its charge
		a.waitingSince = now
	}
	a.message.bytes = append(a.message.bytes, chunk...)
	a.expected.Part++
	return ""
}

// grow goes by what has arrived, never by the count that the sender declared.
func (a *assembly) grow(size, limit int) {
	capacity := min(2*size, a.mostBytes(limit))
	if size <= FreeAssembly {
		capacity = min(capacity, FreeAssembly)
	}
	a.message.bytes = append(make([]byte, 0, capacity), a.message.bytes...)
}

func (a *assembly) discard(env *environment) {
	if a.charged > 0 {
		env.assemblyBudget.Add(a.charged)
	}
	a.message.release()
	*a = assembly{}
}
