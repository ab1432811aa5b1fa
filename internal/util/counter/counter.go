// Package counter counts events by their reason, with no lock or allocation.
package counter

import "sync/atomic"

// maxReasons is how many values a Reason may have.
const maxReasons = 16

// Reason is an enumeration from zero, whose Names are in the order of its values.
type Reason interface {
	~uint8
	Names() []string
}

// ByReason is ready as its zero value, and safe for concurrent use.
type ByReason[R Reason] struct{ counts [maxReasons]atomic.Uint64 }

// Add counts one.
func (c *ByReason[R]) Add(reason R) { c.counts[reason].Add(1) }

// AddMany counts several.
func (c *ByReason[R]) AddMany(reason R, count int) { c.counts[reason].Add(uint64(count)) }

// Count is one reason's count so far.
func (c *ByReason[R]) Count(reason R) uint64 { return c.counts[reason].Load() }

// ByName has every reason, even those that never occurred.
func (c *ByReason[R]) ByName() map[string]uint64 {
	counts := map[string]uint64{}
	for reason, name := range R(0).Names() {
		counts[name] = c.Count(R(reason))
	}
	return counts
}
