package requestrate

import (
	"sync"

	"golang.org/x/time/rate"
)

// generationSize bounds memory at twice this many clients, about 10 MB.
const generationSize = 1 << 15

// Buckets holds a token bucket for each client that has called lately. It is safe for concurrent use.
type Buckets[K comparable] struct {
	perSecond rate.Limit
	burst     int

	mu sync.Mutex
	// When recent fills it replaces older, whose clients are forgotten. A full table so never refuses a newcomer,
	// and only a client that was silent while a whole generation of others called gets a fresh allowance.
	recent, older map[K]*rate.Limiter
}

// NewBuckets returns a table that has seen no client.
func NewBuckets[K comparable](perSecond float64, burst int) *Buckets[K] {
	return &Buckets[K]{perSecond: rate.Limit(perSecond), burst: burst, recent: map[K]*rate.Limiter{}}
}

// Of returns a client's bucket, which starts full.
func (b *Buckets[K]) Of(client K) *rate.Limiter {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bucket := b.recent[client]; bucket != nil {
		return bucket
	}
	bucket := b.older[client]
	if bucket == nil {
		bucket = rate.NewLimiter(b.perSecond, b.burst)
	}
	if len(b.recent) == generationSize {
		b.recent, b.older = map[K]*rate.Limiter{}, b.recent
	}
	b.recent[client] = bucket
	return bucket
}
