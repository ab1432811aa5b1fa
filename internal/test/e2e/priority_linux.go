package e2e

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// ahead is the niceness of a package that runs the binary.
const ahead = -10

// SetNiceness changes the priority of this process and its future children, if it is allowed to.
func SetNiceness(nice int) {
	forEachThread(func(id int) { _ = unix.Setpriority(unix.PRIO_PROCESS, id, nice) })
}

// StandBack has this process run only on processors that nothing else wants. The highest niceness would still make
// others wait for milliseconds.
func StandBack() (undo func()) {
	set := func(attr unix.SchedAttr) { forEachThread(func(id int) { _ = unix.SchedSetAttr(id, &attr, 0) }) }
	before, err := unix.SchedGetAttr(0, 0)
	if err != nil {
		return func() {}
	}
	set(unix.SchedAttr{Policy: unix.SCHED_IDLE})
	return func() { set(*before) }
}

func forEachThread(do func(id int)) {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			do(id)
		}
	}
}

// claimProcessors waits for any other package that runs the binary, and then goes ahead of the compilers and tests
// beside it. On the real clock a starved process looks like a full link, and streams give way to that.
//
// A package that waits here holds one of go test's slots. Those start in the order of their names, so processtest and
// webtest have the long systemtest between them, and on two cores neither waits.
func claimProcessors() (release func()) {
	const claimed = "CULVERT_TEST_HAS_PROCESSORS"
	if os.Getenv(claimed) != "" { // by the test that runs this one in a network of its own
		return func() {}
	}
	_ = os.Setenv(claimed, "1")
	module, err := os.Open("../../..") // each such package is three folders down
	if err != nil {
		return func() {}
	}
	_ = unix.Flock(int(module.Fd()), unix.LOCK_EX) // without it they are only slower
	SetNiceness(ahead)
	return func() { _ = module.Close() }
}
