package voice

import (
	"slices"

	"github.com/culvert/culvert/internal/util/fifo"
)

const (
	// The delay covers all but a thirty-third of the last few seconds' frames. A later one is cheaper to conceal than to wait for.
	historySize = 200
	lateShare   = 33
	margin      = 2 * millisecond
	// Until there are enough frames to tell, the jitter is taken to be what it last was.
	enoughFrames = 25
	firstJitter  = 20 * millisecond
	maxJitter    = 500 * millisecond
)

// delay follows how long frames take to come. A transit is a frame's arrival less its timestamp, so it includes the difference
// between the two clocks, and follows their drift.
type delay struct {
	recent fifo.Queue[int64]
	sorted []int64
	jitter int64 // as last measured
	known  bool
}

func (d *delay) add(transit int64) {
	if d.recent.Len() == historySize {
		oldest, _ := slices.BinarySearch(d.sorted, d.recent.Pop())
		d.sorted = slices.Delete(d.sorted, oldest, oldest+1)
	}
	d.recent.Push(transit)
	at, _ := slices.BinarySearch(d.sorted, transit)
	if d.sorted = slices.Insert(d.sorted, at, transit); len(d.sorted) >= enoughFrames {
		d.jitter, d.known = d.spread(), true
	}
}

func (d *delay) spread() int64 {
	return min(d.sorted[len(d.sorted)-1-len(d.sorted)/lateShare]-d.sorted[0], maxJitter)
}

// target is what to add to a timestamp to get its time to play. There must have been a frame.
func (d *delay) target() int64 {
	jitter := d.jitter
	if !d.known {
		jitter = firstJitter
	}
	return d.sorted[0] + max(d.spread(), jitter) + margin
}

func (d *delay) isEmpty() bool { return len(d.sorted) == 0 }

// forget is for when the transits no longer hold. The jitter likely does.
func (d *delay) forget() { d.recent, d.sorted = fifo.Queue[int64]{}, d.sorted[:0] }
