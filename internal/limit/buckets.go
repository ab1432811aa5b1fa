package limit

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// generationSize bounds memory at twice this many clients, about 10 MB.
	generationSize = 1 << 15
	// sweepInterval is how often full buckets are forgotten, as a new one is the same.
	sweepInterval = 2 * time.Second
)

// Buckets holds a token bucket for each client that has called lately. It is safe for concurrent use.
type Buckets[K comparable] struct {
	perSecond rate.Limit
	burst     int

	mu sync.Mutex
	// When recent fills it replaces older, whose clients are forgotten. A full table so never refuses a newcomer,
	// and only a client that was silent while a whole generation of others called gets a fresh allowance.
	recent, older map[K]*rate.Limiter
	sweptAt       time.Time
}

// NewBuckets returns a table that has seen no client.
func NewBuckets[K comparable](perSecond float64, burst int) *Buckets[K] {
	return &Buckets[K]{perSecond: rate.Limit(perSecond), burst: burst, recent: map[K]*rate.Limiter{}}
}

// Of returns a client's bucket, which starts full.
func (b *Buckets[K]) Of(now time.Time, client K) *rate.Limiter {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sweep(now)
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

// Tokens is what a client has left. Asking does not put it in the table.
func (b *Buckets[K]) Tokens(now time.Time, client K) float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bucket := cmp.Or(b.recent[client], b.older[client]); bucket != nil {
		return bucket.TokensAt(now)
	}
	return float64(b.burst)
}

func (b *Buckets[K]) sweep(now time.Time) {
	if now.Sub(b.sweptAt) < sweepInterval {
		return
	}
	b.sweptAt = now
	full := func(_ K, bucket *rate.Limiter) bool { return bucket.TokensAt(now) >= float64(b.burst) }
	maps.DeleteFunc(b.recent, full)
	maps.DeleteFunc(b.older, full)
}
