package bench

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// Each doubling has 64 buckets, so a value is kept to within 1%.
const precisionBits = 6

// histogram counts durations in fixed memory, however long a load runs. It is safe for concurrent use.
type histogram struct {
	buckets [64 << precisionBits]atomic.Int64
}

func (h *histogram) add(d time.Duration) {
	value := uint64(max(d, 0))
	shift := max(bits.Len64(value)-precisionBits-1, 0)
	h.buckets[shift<<precisionBits+int(value>>shift)].Add(1)
}

func (h *histogram) count() (total int64) {
	for i := range h.buckets {
		total += h.buckets[i].Load()
	}
	return total
}

// quantile returns the middle of a bucket, or 0 if nothing was added.
func (h *histogram) quantile(share float64) time.Duration {
	rank := int64(share * float64(h.count()))
	for i := range h.buckets {
		if rank -= h.buckets[i].Load(); rank < 0 {
			shift := max(i>>precisionBits-1, 0)
			return time.Duration((i-shift<<precisionBits)<<shift + 1<<shift/2)
		}
	}
	return 0
}
