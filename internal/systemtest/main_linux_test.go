package systemtest

import (
	"testing"

	"github.com/culvert/culvert/internal/e2e"
)

// TestMain gives way to the packages that are tested beside this one. They run on the real clock, where a starved
// process looks like a bad link, and these tests do not.
func TestMain(m *testing.M) {
	e2e.SetNiceness(15)
	m.Run()
}
