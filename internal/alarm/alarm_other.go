//go:build !linux

package alarm

import "time"

// Alarm is only as fine as Go's timers on this system.
type Alarm struct{}

// New returns an alarm on the real clock.
func New() *Alarm { return new(Alarm) }

// Sleep is [time.Sleep].
func (*Alarm) Sleep(d time.Duration) { time.Sleep(d) }

// Close does nothing.
func (*Alarm) Close() {}
