// Package alarm sleeps for less than a millisecond. Go's own timers round up to about that when the process is idle.
package alarm
