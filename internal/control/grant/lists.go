package grant

import (
	"cmp"
	"hash/fnv"
	"slices"
	"strconv"

	"github.com/culvert/culvert/pipe"
)

// List is whom one listener hears in one pipe, as a broker has stored it.
type List struct {
	Pipe     string   `json:"pipe"`
	Listener string   `json:"listener"`
	Speakers []string `json:"speakers,omitempty"`
	// At is from the same series as grant ids, so that copies can arrive in any order.
	At uint64 `json:"at"`
}

// Lists are the hearing tables of one match instance: the latest list of each listener, sorted by pipe and listener.
// Like [Rules], copies can be merged in any order, and a value is never changed in place.
type Lists []List

func compareListeners(a, b List) int {
	return cmp.Or(cmp.Compare(a.Pipe, b.Pipe), cmp.Compare(a.Listener, b.Listener))
}

// compareAges puts the later first. An empty list follows another of the same At: see [Lists.Empty].
func compareAges(a, b List) int {
	return cmp.Or(cmp.Compare(b.At, a.At), cmp.Compare(min(len(a.Speakers), 1), min(len(b.Speakers), 1)))
}

// Empty returns a copy in which the chosen lists are empty. It is for a relay, which cannot give out an At. So they take
// the latest one, and every later write by a broker follows them.
func (l Lists) Empty(chosen func(List) bool) (_ Lists, changed bool) {
	emptied, latest := slices.Clone(l), l.Latest()
	for i, list := range l {
		if len(list.Speakers) > 0 && chosen(list) {
			emptied[i], changed = List{Pipe: list.Pipe, Listener: list.Listener, At: latest}, true
		}
	}
	return emptied, changed
}

// Merge returns what both copies know together. The other need not be sorted. An empty list is kept for as long as a
// kick, so that an old copy cannot undo it. That time is counted from the latest write, so that all copies agree on it.
func (l Lists) Merge(other Lists) Lists {
	merged := slices.Concat(l, other)
	slices.SortFunc(merged, func(a, b List) int { return cmp.Or(compareListeners(a, b), compareAges(a, b)) })
	merged = slices.CompactFunc(merged, func(a, b List) bool { return compareListeners(a, b) == 0 })
	latest := merged.Latest()
	return slices.DeleteFunc(merged, func(list List) bool {
		return len(list.Speakers) == 0 && latest-list.At > uint64(kickLifetime.Microseconds())
	})
}

// Holds reports whether it has a list, or a later one for that listener.
func (l Lists) Holds(list List) bool {
	i, found := slices.BinarySearchFunc(l, list, compareListeners)
	return found && compareAges(l[i], list) <= 0
}

// Where returns a copy with only the chosen lists.
func (l Lists) Where(chosen func(List) bool) Lists {
	return slices.DeleteFunc(slices.Clone(l), func(list List) bool { return !chosen(list) })
}

// Latest is the highest At.
func (l Lists) Latest() (at uint64) {
	for _, list := range l {
		at = max(at, list.At)
	}
	return at
}

// Size is what counts against [pipe.MaxHearingSize]. Each list pays for its pipe's name too.
func (l Lists) Size() (size int) {
	for _, list := range l {
		size += len(list.Pipe) + pipe.HearingSize(list.Listener, list.Speakers)
	}
	return size
}

// Digest tells copies apart without their being sent. It is 0 only for no lists.
func (l Lists) Digest() uint64 {
	if len(l) == 0 {
		return 0
	}
	hash := fnv.New64a()
	var text []byte
	for _, list := range l {
		text = append(append(append(append(text[:0], list.Pipe...), 0), list.Listener...), 0)
		if text = append(strconv.AppendUint(text, list.At, 10), 0); len(list.Speakers) == 0 {
			text = append(text, 0)
		}
		hash.Write(text)
	}
	return hash.Sum64()>>11 | 1 // which JavaScript and Lua hold exactly
}
