package relay

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"regexp"
	"runtime"
	"time"
)

// loadMemory is how long a burst of work takes to fade from the load, so that one does not turn matches away.
const loadMemory = 3 * time.Second

// cores is how many the process may use. Go never picks fewer than two for a quota, so that is read too.
func cores() float64 { return min(float64(runtime.GOMAXPROCS(0)), quota(os.DirFS("/"))) }

// quota is the tightest limit, in cores, on the process's cgroup and those above it. Only in a container is that the root.
func quota(system fs.FS) float64 {
	read := func(name ...string) string {
		text, _ := fs.ReadFile(system, path.Join(name...)) // without the file, or with "max" or -1 in it, there is no limit
		return string(text)
	}
	least := math.Inf(1)
	for _, line := range cpuGroup.FindAllStringSubmatch(read("proc/self/cgroup"), -1) {
		for group := line[1]; ; group = path.Dir(group) {
			v1, v2 := path.Join("sys/fs/cgroup/cpu", group), path.Join("sys/fs/cgroup", group)
			var allowed, period float64
			_, err := fmt.Sscan(read(v2, "cpu.max")+read(v1, "cpu.cfs_quota_us")+read(v1, "cpu.cfs_period_us"), &allowed, &period)
			if err == nil && allowed > 0 {
				least = min(least, allowed/period)
			}
			if group == "/" {
				break
			}
		}
	}
	return least
}

// cpuGroup finds the group that limits the processor, under either version of cgroups.
var cpuGroup = regexp.MustCompile(`(?m)^\d+:(?:|(?:\w+,)*cpu(?:,\w+)*):(/.*)$`)

// processorLoad is the share of its cores that the process has used lately.
type processorLoad struct {
	at    time.Time
	used  time.Duration
	share float64
}

func (l *processorLoad) update(now time.Time, used time.Duration, cores float64) float64 {
	if elapsed := now.Sub(l.at).Seconds(); !l.at.IsZero() && elapsed > 0 {
		latest := min((used-l.used).Seconds()/elapsed/cores, 1)
		l.share = latest + (l.share-latest)*math.Exp(-elapsed/loadMemory.Seconds())
	}
	l.at, l.used = now, used
	return math.Round(l.share*100) / 100
}
