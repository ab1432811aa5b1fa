package systemtest

import (
	"runtime/debug"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

// TestMain gives way to the packages that are tested beside this one. They run on the real clock, where a starved
// process looks like a bad link, and these tests do not.
func TestMain(m *testing.M) {
	e2e.SetNiceness(15)
	debug.SetGCPercent(400) // a tenth quicker under the race detector
	m.Run()
}
