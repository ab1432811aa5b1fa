package relay

import (
	"testing"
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
