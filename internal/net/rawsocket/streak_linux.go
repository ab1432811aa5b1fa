package rawsocket

import "golang.org/x/sys/unix"

// Streak counts one reader's raw calls. The monitor also preempts, so while it sleeps a reader that is never out of
// data would keep its core from all other goroutines.
type Streak struct{ calls uint8 }

// Due counts a call, and reports whether it is the one in every so many that the scheduler should hear of.
func (s *Streak) Due(every uint8) bool {
	if s.calls++; s.calls < every {
		return false
	}
	s.calls = 0
	return true
}

// WakeMonitor makes an announced call that does nothing else.
func WakeMonitor() { _, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0) }
