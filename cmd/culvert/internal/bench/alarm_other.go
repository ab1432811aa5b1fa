//go:build !linux

package bench

import "time"

// alarmClock is only as fine as Go's timers on this system.
type alarmClock struct{}

// newAlarm returns an alarm on the real clock.
func newAlarm() *alarmClock { return new(alarmClock) }

// Sleep is [time.Sleep].
func (*alarmClock) Sleep(d time.Duration) { time.Sleep(d) }

// Close does nothing.
func (*alarmClock) Close() {}
