package litenet

import (
	"time"

	"github.com/culvert/culvert/internal/litenet/wire"
)

// freeAssembly is what each connection may hold without drawing on the shared budget, so that peers who exhaust the
// budget cannot stop everyone's ordinary messages.
const freeAssembly = maxPooledBuffer

// assembly joins fragments. A sender's parts are consecutive and the channel is ordered, so one is enough.
type assembly struct {
	message  *buffer // nil between messages
	expected wire.Fragment
	charged  int64 // against the shared budget

	waitingSince time.Time // for the next part
}

func (a *assembly) complete() bool { return a.message != nil && a.expected.Part == a.expected.Total }

// add takes the next fragment. It returns a reason if the connection must end.
func (a *assembly) add(now time.Time, packet wire.Packet, env *environment) Reason {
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
	if size > env.maxMessageSize {
		return ReasonTooLarge
	}
	if size > cap(a.message.bytes) && !a.grow(size, env) {
		return ReasonOverloaded
	}
	a.message.bytes = append(a.message.bytes, chunk...)
	a.expected.Part++
	a.waitingSince = now
	return ""
}

// grow goes by what has arrived, never by the count that the sender declared.
func (a *assembly) grow(size int, env *environment) bool {
	capacity := min(2*size, env.maxMessageSize)
	if size <= freeAssembly {
		capacity = min(capacity, freeAssembly)
	}
	cost := int64(max(0, capacity-freeAssembly)) - a.charged
	if cost > 0 && env.assemblyBudget.Add(-cost) < 0 {
		env.assemblyBudget.Add(cost)
		return false
	}
	a.charged += cost
	a.message.bytes = append(make([]byte, 0, capacity), a.message.bytes...)
	return true
}

func (a *assembly) discard(env *environment) {
	if a.charged > 0 {
		env.assemblyBudget.Add(a.charged)
	}
	a.message.release()
	*a = assembly{}
}
