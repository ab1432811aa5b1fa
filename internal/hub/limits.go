package hub

import (
	"cmp"
	"sync/atomic"
)

// Limits lower [MaxMembers], [MaxPipes], [MaxStreams] and each ticket's rate. A zero leaves its limit as it is.
type Limits struct{ Members, Pipes, Streams, BytesPerSecond int }

// rate is the lower of the hub's and a ticket's, where zero is none.
func (l Limits) rate(granted int) int {
	return min(cmp.Or(granted, l.BytesPerSecond), cmp.Or(l.BytesPerSecond, granted))
}

// Refusals counts what each limit has turned away.
type Refusals struct{ Members, Pipes, Streams uint64 }

// limit is a ceiling that counts its refusals.
type limit struct {
	most    int
	refused atomic.Uint64
}

// refuses reports whether one more than held would be too many.
func (l *limit) refuses(held int) bool {
	if held < l.most {
		return false
	}
	l.refused.Add(1)
	return true
}

type limits struct{ members, pipes, streams limit }

func (l *limits) set(given Limits) {
	l.members.most = cmp.Or(given.Members, MaxMembers)
	l.pipes.most = cmp.Or(given.Pipes, MaxPipes)
	l.streams.most = cmp.Or(given.Streams, MaxStreams)
}

// Refusals may be called at any time.
func (h *Hub) Refusals() Refusals {
	return Refusals{h.limits.members.refused.Load(), h.limits.pipes.refused.Load(), h.limits.streams.refused.Load()}
}
