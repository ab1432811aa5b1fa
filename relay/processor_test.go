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

func TestQuotaOfCgroupsVersion1(t *testing.T) {
	for name, c := range map[string]struct {
		groups, dir, allowed string
		want                 float64
	}{
		"a container, which sees its group as the root": {"5:cpuset:/\n4:cpu,cpuacct:/docker/ab12\n0::/\n", "", "50000\n", 0.5},
		"a service":            {"4:cpuacct,cpu:/relay.service\n", "relay.service/", "150000\n", 1.5},
		"no limit":             {"4:cpu:/relay.service\n", "relay.service/", "-1\n", math.Inf(1)},
		"another controller's": {"5:cpuset:/relay.service\n4:cpu:/\n", "relay.service/", "50000\n", math.Inf(1)},
	} {
		got := quota(fstest.MapFS{
			"proc/self/cgroup": {Data: []byte(c.groups)},
			"sys/fs/cgroup/cpu/" + c.dir + "cpu.cfs_quota_us":  {Data: []byte(c.allowed)},
			"sys/fs/cgroup/cpu/" + c.dir + "cpu.cfs_period_us": {Data: []byte("100000\n")},
		})
		if got != c.want {
			t.Errorf("%s: got %v cores, want %v", name, got, c.want)
		}
	}
}
