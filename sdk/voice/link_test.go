package voice

import (
	"cmp"
	"slices"
)

const frameLength = 20 * millisecond

// arrival is a frame on its way, which was captured from spoken on the listener's clock.
type arrival struct {
	Frame
	spoken, at int64
}

// speech is 20 ms of SILK, with or without the flag that says that it holds a repair.
func speech(repair bool) []byte {
	if repair {
		return []byte{0x48, 0xc0, 0}
	}
	return []byte{0x48, 0x80, 0}
}

// listen plays the arrivals to their end, and shows each step that is not silence.
func listen(arrivals []arrival, hear func(now int64, step Step)) Stats {
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	b := NewBuffer()
	for now := int64(0); len(arrivals) > 0 || !b.Idle(); {
		for ; len(arrivals) > 0 && arrivals[0].at <= now; arrivals = arrivals[1:] {
			b.Push(arrivals[0].at, arrivals[0].Frame)
		}
		step := b.Pull(now)
		if step.Action != Silence {
			hear(now, step)
		}
		now += int64(step.Play)
	}
	return b.Stats
}
