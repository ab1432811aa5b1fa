// Package drop names the reasons for which a pipe message is discarded, and counts them.
package drop

import (
	"log/slog"

	"github.com/culvert/culvert/internal/util/counter"
)

// Reason is why a message was discarded.
type Reason uint8

// The reasons.
const (
	Stale        Reason = iota // it waited too long for the link
	Backlog                    // newer messages pushed it out of a full queue
	PipeClosed                 // its sender or receiver no longer has the pipe
	NotPermitted               // its sender may not send
	OverRate                   // its sender is over its rate
	TooLarge                   // it is over its delivery's size limit
	Superseded                 // a newer sequenced message has been delivered
	Blocked                    // its receiver has blocked its sender
	Malformed                  // another member sent a signal that cannot be read
	reasons
)

var names = [reasons]string{
	"stale", "backlog", "pipe_closed", "not_permitted", "over_rate", "too_large", "superseded", "blocked",
	"malformed",
}

func (r Reason) String() string { return names[r] }

// Names implements [counter.Reason].
func (Reason) Names() []string { return names[:] }

// Counter counts drops.
type Counter struct{ counter.ByReason[Reason] }

// Counts is a copy of the counts so far.
func (c *Counter) Counts() (counts Counts) {
	for r := range counts {
		counts[r] = c.Count(Reason(r))
	}
	return counts
}

// Counts holds a count for each [Reason].
type Counts [reasons]uint64

// LogValue lists the reasons that occurred.
func (c Counts) LogValue() slog.Value {
	var attrs []slog.Attr
	for r, n := range c {
		if n > 0 {
			attrs = append(attrs, slog.Uint64(names[r], n))
		}
	}
	return slog.GroupValue(attrs...)
}

// ByName holds the reasons that occurred. It is never nil.
func (c Counts) ByName() map[string]uint64 {
	byName := map[string]uint64{}
	for r, n := range c {
		if n > 0 {
			byName[names[r]] = n
		}
	}
	return byName
}
