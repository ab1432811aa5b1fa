// Package replay tells a counter that has been seen from one that is merely late.
package replay

// size is how far a counter may be behind the highest.
const size = 1024

// Filter is a sliding window. The zero value is ready.
type Filter struct {
	highest uint64
	seen    [size / 64]uint64 // a ring of bits
}

// Accept reports whether the counter is new, and remembers it. One that is too far behind to tell is refused.
func (f *Filter) Accept(counter uint64) bool {
	if counter < f.highest && f.highest-counter >= size {
		return false
	}
	for ahead := min(counter-min(counter, f.highest), size); ahead > 0; ahead-- {
		n := (counter - ahead + 1) % size
		f.seen[n/64] &^= 1 << (n % 64)
	}
	f.highest = max(f.highest, counter)
	word, bit := &f.seen[counter%size/64], uint64(1)<<(counter%64)
	fresh := *word&bit == 0
	*word |= bit
	return fresh
}
