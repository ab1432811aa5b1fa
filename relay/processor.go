package relay

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"time"
)

// loadMemory is how long a burst of work takes to fade from the load, so that one does not turn matches away.
const loadMemory = 3 * time.Second

// cores is how many the process may use. Go never picks fewer than two for a container's quota, so that is read too.
func cores() float64 {
	cores := float64(runtime.GOMAXPROCS(0))
	text, _ := os.ReadFile("/sys/fs/cgroup/cpu.max") // without it, or with "max" in it, there is no quota
	var quota, period float64
	if _, err := fmt.Sscan(string(text), &quota, &period); err == nil {
		cores = min(cores, quota/period)
	}
	return cores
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
