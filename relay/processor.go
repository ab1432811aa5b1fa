package relay

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"strings"
	"time"
)

// loadMemory is how long a burst of work takes to fade from the load, so that one does not turn matches away.
const loadMemory = 3 * time.Second

// cores is how many the process may use. Go never picks fewer than two for a quota, so that is read too.
func cores() float64 { return min(float64(runtime.GOMAXPROCS(0)), quota(os.DirFS("/"))) }

// quota is the tightest limit, in cores, on the process's cgroup and those above it. Only in a container is that the root.
func quota(system fs.FS) float64 {
	groups, _ := fs.ReadFile(system, "proc/self/cgroup") // without these files, or with "max" in one, there is no limit
	_, group, _ := strings.Cut(string(groups), "0::")
	group, _, _ = strings.Cut(group, "\n")
	least := math.Inf(1)
	for group = path.Join("/", group); ; group = path.Dir(group) {
		text, _ := fs.ReadFile(system, path.Join("sys/fs/cgroup", group, "cpu.max"))
		var allowed, period float64
		if _, err := fmt.Sscan(string(text), &allowed, &period); err == nil {
			least = min(least, allowed/period)
		}
		if group == "/" {
			return least
		}
	}
}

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
