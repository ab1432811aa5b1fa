package outbox

import (
	"maps"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// DelayBounds are the upper bounds of a [Histogram]'s buckets. One is MaxUnreliableWait, which only reliable
// and large messages can pass.
var DelayBounds = [...]time.Duration{
	100 * time.Microsecond, 500 * time.Microsecond, time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond,
	20 * time.Millisecond, 50 * time.Millisecond, MaxUnreliableWait, 500 * time.Millisecond, 2 * time.Second,
	10 * time.Second,
}

// Histogram counts waits. Its buckets are not cumulative, and the last has no bound.
type Histogram struct {
	Buckets [len(DelayBounds) + 1]uint64
	Seconds float64
}

func (h *Histogram) observe(wait time.Duration) {
	wait = max(wait, 0) // the writer may have read the clock before the sender did
	bucket, _ := slices.BinarySearch(DelayBounds[:], wait)
	h.Buckets[bucket]++
	h.Seconds += wait.Seconds()
}

// Stats is what has passed through an outbox. It is kept under the lock that the outbox takes anyway.
type Stats struct {
	// Delays, by delivery, is how long each message waited until the writer took the last of it.
	Delays [max(pipe.Reliable, pipe.Unreliable, pipe.Sequenced) + 1]Histogram
	// Ended counts the pipes that the peer was refused, left or was put out of.
	Ended map[pipe.Reason]uint64
}

// Add adds other's counts.
func (s *Stats) Add(other *Stats) {
	for delivery := range s.Delays {
		sum, more := &s.Delays[delivery], &other.Delays[delivery]
		sum.Seconds += more.Seconds
		for bucket, n := range more.Buckets {
			sum.Buckets[bucket] += n
		}
	}
	for reason, n := range other.Ended {
		s.addEnded(reason, n)
	}
}

func (s *Stats) addEnded(reason pipe.Reason, n uint64) {
	if s.Ended == nil {
		s.Ended = map[pipe.Reason]uint64{}
	}
	s.Ended[reason] += n
}

func (s *Stats) noteSent(now time.Time, q queued) {
	s.Delays[q.message.data.Delivery].observe(now.Sub(q.at))
}

func (s *Stats) noteControl(f any) {
	if ended, ok := f.(frame.Ended); ok && ended.Cause != nil {
		s.addEnded(ended.Cause.Reason, 1)
	}
}

// Stats is a copy of the counts so far.
func (o *Outbox) Stats() Stats {
	o.mu.Lock()
	defer o.mu.Unlock()
	stats := o.stats
	stats.Ended = maps.Clone(stats.Ended)
	return stats
}
