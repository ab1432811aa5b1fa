package hub

import (
	"cmp"
	"math"

	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/pipe"
)

// Limits lower [MaxMembers], [MaxPipes], [MaxStreams] and each ticket's rate, and bound memory. A zero leaves its
// limit as it is, or sets none.
type Limits struct {
	Members, Pipes, Streams, BytesPerSecond int
	// QueuedBytes is for all that waits in the hub, and QueuedBytesPerConnection for what one connection has sent.
	QueuedBytes, QueuedBytesPerConnection int
	Refused                               limitflag.Refused
}

func (l Limits) filled() Limits {
	l.Members, l.Pipes, l.Streams = cmp.Or(l.Members, MaxMembers), cmp.Or(l.Pipes, MaxPipes), cmp.Or(l.Streams, MaxStreams)
	l.QueuedBytes, l.QueuedBytesPerConnection = cmp.Or(l.QueuedBytes, math.MaxInt), cmp.Or(l.QueuedBytesPerConnection, math.MaxInt)
	return l
}

// rate is the lower of the hub's and a ticket's, where zero is none.
func (l *Limits) rate(granted int) int {
	return min(cmp.Or(granted, l.BytesPerSecond), cmp.Or(l.BytesPerSecond, granted))
}

// streamWindow lets a connection fill all its streams and stay under its limit.
func (l *Limits) streamWindow() int {
	return max(min(streamShare, l.QueuedBytesPerConnection/(2*l.Streams)), smallestWindow)
}

// refuse counts a refusal, and words it with its limit's flag.
func (h *Hub) refuse(name, format string, args ...any) *pipe.Error {
	h.limits.Refused.By(name)
	refusal := pipe.ErrLimitReached.Errorf(format, args...)
	refusal.Message += " (--" + name + ")"
	return refusal
}
