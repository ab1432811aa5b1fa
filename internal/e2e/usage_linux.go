package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/culvert/culvert/internal/testneed"
	"golang.org/x/sys/unix"
)

// PinApart gives the process one core and this one another, for the rest of their lives.
func (p *Process) PinApart() {
	p.t.Helper()
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(os.Getppid(), &allowed); err != nil || allowed.Count() < 2 {
		testneed.Missing(p.t, "two cores")
	}
	core := 0
	for _, pid := range []int{p.cmd.Process.Pid, os.Getpid()} {
		for !allowed.IsSet(core) {
			core++
		}
		var one unix.CPUSet
		one.Set(core)
		core++
		for _, task := range tasks(pid) {
			thread, _ := strconv.Atoi(filepath.Base(task))
			if err := unix.SchedSetaffinity(thread, &one); err != nil {
				p.t.Fatal(err)
			}
		}
	}
}

// CPUTime is how long the process's threads have run, in the kernel or out.
func (p *Process) CPUTime() (total time.Duration) {
	p.t.Helper()
	for _, task := range tasks(p.cmd.Process.Pid) {
		var ran time.Duration
		text, err := os.ReadFile(filepath.Join(task, "schedstat"))
		if err == nil {
			_, err = fmt.Sscan(string(text), &ran)
		}
		if err != nil {
			p.t.Fatal(err)
		}
		total += ran
	}
	return total
}

func tasks(pid int) []string {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid)) // the pattern is well formed
	return paths
}
