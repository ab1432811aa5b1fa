package redistest

import "syscall"

// dieWithParent covers a test that panics or times out, and so runs no cleanup.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// Freeze suspends the server until thaw is called. Its connections stay open, and nothing answers on them.
func (s *Server) Freeze() (thaw func()) {
	s.t.Helper()
	check(s.t, s.process.Signal(syscall.SIGSTOP))
	return func() { check(s.t, s.process.Signal(syscall.SIGCONT)) }
}
