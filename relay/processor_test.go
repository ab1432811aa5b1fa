package relay

import (
	"math"
	"testing"
	"testing/fstest"
	"time"

	"github.com/culvert/culvert/broker/api"
)

func TestProcessorLoadFollowsSteadyWorkAndNotABurst(t *testing.T) {
	var load processorLoad
	now, used := time.Unix(1e9, 0), time.Hour
	work := func(seconds int, cores float64) (share float64) {
		for range seconds {
			now, used = now.Add(time.Second), used+time.Duration(cores*float64(time.Second))
			share = load.update(now, used, 4)
		}
		return share
	}
	steady, burst, full, rested := work(30, 1), work(1, 4), work(10, 4), work(10, 0)
	if steady != 0.25 || burst > 0.5 || full < api.BusyProcessor || rested > 0.05 {
		t.Errorf("got %v, %v, %v and %v", steady, burst, full, rested)
	}
}

func TestQuotaIsTheTightestOnTheWayToTheRoot(t *testing.T) {
	const half, two, none = "50000 100000\n", "200000 100000\n", "max 100000\n"
	for name, c := range map[string]struct {
		group, root, slice, service string
		want                        float64
	}{
		"a container":    {"0::/\n", half, "", "", 0.5},
		"a service":      {"1:name=systemd:/\n0::/games.slice/relay.service\n", "", two, half, 0.5},
		"its slice":      {"0::/games.slice/relay.service\n", "", two, none, 2},
		"another's":      {"0::/user.slice\n", "", half, half, math.Inf(1)},
		"another system": {want: math.Inf(1)},
	} {
		got := quota(fstest.MapFS{
			"proc/self/cgroup":                                {Data: []byte(c.group)},
			"sys/fs/cgroup/cpu.max":                           {Data: []byte(c.root)},
			"sys/fs/cgroup/games.slice/cpu.max":               {Data: []byte(c.slice)},
			"sys/fs/cgroup/games.slice/relay.service/cpu.max": {Data: []byte(c.service)},
		})
		if got != c.want {
			t.Errorf("%s: got %v cores, want %v", name, got, c.want)
		}
	}
}
