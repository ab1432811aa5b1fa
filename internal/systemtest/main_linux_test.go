package systemtest

import (
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// TestMain gives way to the packages that are tested beside this one. They run on the real clock, where a starved
// process looks like a bad link, and these tests do not.
func TestMain(m *testing.M) {
	threads, _ := os.ReadDir("/proc/self/task") // without it they only share the processors evenly
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			_ = unix.Setpriority(unix.PRIO_PROCESS, id, 15)
		}
	}
	m.Run()
}
