package bench

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// usageOf takes 0 for this process.
func usageOf(pid int) (usage, error) {
	pid = cmp.Or(pid, os.Getpid())
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if err != nil {
		return usage{}, err
	}
	var size, residentPages int64
	if _, err := fmt.Sscan(string(text), &size, &residentPages); err != nil {
		return usage{}, err
	}
	// This is clock_getcpuclockid. Unlike /proc, it counts nanoseconds, and threads that have ended.
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &cpu); err != nil {
		return usage{}, err
	}
	return usage{cpu: time.Duration(cpu.Nano()), resident: residentPages * int64(os.Getpagesize())}, nil
}
