//go:build !linux

package redistest

import (
	"syscall"

	"github.com/culvert/culvert/internal/test/testneed"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

// Freeze skips the test.
func (s *Server) Freeze() (thaw func()) {
	testneed.Missing(s.t, "Linux, to suspend redis-server")
	return nil
}
