package voice

import (
	"cmp"
	"slices"
)

const (
	maxWaiting = 256
	// A frame this much later or earlier than its time is out of step. Once such frames have kept coming for so long, it is
	// the buffer that is.
	maxLate, maxEarly = 120 * millisecond, 1000 * millisecond
	outOfStepFor      = 200 * millisecond
	// One stall is not worth a longer delay. A second within this time is. A loss is remembered for as long, and a transit for
	// as long a silence.
	memory = 10_000 * millisecond

	// Concealment goes in steps of this much, and gives way to silence after maxConcealed.
	concealStep, maxConcealed = 20 * millisecond, 80 * millisecond
	// Within speech the delay changes by playing a hundredth faster or slower, which nobody hears. Only well past a frame too
	// much is one skipped, with so many played between skips.
	stretchShare = 100
	skipExcess   = 20 * millisecond
	skipSpacing  = 2

	never = -1 << 60
)

// Action says how to make a step's audio.
type Action uint8

// The actions.
const (
	Silence Action = iota
	Decode         // the packet
	Repair         // decode the packet's in-band copy of the frame before it, which was lost
	Conceal        // have the decoder make up the audio
	Skip           // decode the packet but do not play it, and fade from its start into the next step
)

// Step is the next stretch of one speaker's audio.
type Step struct {
	Action Action
	// Packet is the caller's to keep.
	Packet []byte
	// Timestamp is the sender's, for all but silence.
	Timestamp uint32
	// Samples is how much audio the action gives, and Play how long that must be resampled to last.
	Samples, Play int
}

// Stats count one speaker's frames.
type Stats struct {
	Decoded, Repaired, Concealed, Skipped int
	// Dropped came too late, too early, twice or to a full buffer.
	Dropped int
}

// Buffer is the jitter buffer of one speaker. It is handed the time, in samples on the listener's clock, and has no goroutine
// or lock. With a sound card, that clock is how many samples have been rendered. Make one with [NewBuffer].
type Buffer struct {
	Stats

	delay   delay
	waiting []waitingFrame // by timestamp
	newest  int64          // timestamps are unwrapped around this

	speaking  bool
	next      int64 // the timestamp that is to play next
	concealed int   // samples in a row
	sinceSkip int

	arrivedAt, outOfStepSince, stalledAt int64
	chasesStalls                         bool
	// While frames are being lost and the sender adds repair, the delay is longer by the frame that carries it.
	lostAt, repairAt, repairLead int64
}

type waitingFrame struct {
	Frame
	at      int64
	samples int
}

// NewBuffer returns a silent buffer.
func NewBuffer() *Buffer {
	return &Buffer{next: never, arrivedAt: never, outOfStepSince: never, stalledAt: never, lostAt: never, repairAt: never}
}

// Speaking reports whether the last step was part of a stretch of speech that goes on.
func (b *Buffer) Speaking() bool { return b.speaking }

// Idle reports whether every step will be silence until the next push.
func (b *Buffer) Idle() bool { return !b.speaking && len(b.waiting) == 0 }

// Push takes a frame from [Parse], and keeps its packet.
func (b *Buffer) Push(now int64, f Frame) {
	frame := waitingFrame{f, b.newest + int64(int32(f.Timestamp-uint32(b.newest))), Samples(f.Packet)}
	if !b.isInStep(now, frame) {
		b.Dropped++
		return
	}
	i, twice := slices.BinarySearchFunc(b.waiting, frame.at, func(w waitingFrame, at int64) int { return cmp.Compare(w.at, at) })
	b.delay.add(now - frame.at)
	if b.arrivedAt, b.newest = now, frame.at; hasRepair(f.Packet) {
		b.repairAt, b.repairLead = now, int64(frame.samples)
	}
	if twice || frame.at <= b.next-shortestFrame || len(b.waiting) == maxWaiting {
		b.Dropped++
		return
	}
	b.waiting = slices.Insert(b.waiting, i, frame)
}

// isInStep starts afresh where a frame shows that the sender's clock or the path has changed.
func (b *Buffer) isInStep(now int64, frame waitingFrame) bool {
	if b.delay.isEmpty() || now-b.arrivedAt > memory {
		return b.restart()
	}
	late := now - frame.at - b.target(now)
	if late >= -maxEarly && late <= maxLate {
		b.outOfStepSince = never
		return true
	}
	if b.outOfStepSince == never {
		b.outOfStepSince, b.chasesStalls, b.stalledAt = now, now-b.stalledAt <= memory, now
	}
	switch stalled := late > 0 && late <= maxJitter; {
	case now-b.outOfStepSince >= outOfStepFor && (!stalled || !b.chasesStalls), frame.Start && !stalled:
		return b.restart()
	default:
		return stalled && (b.chasesStalls || frame.Start)
	}
}

func (b *Buffer) restart() bool {
	b.delay.forget()
	b.Dropped += len(b.waiting)
	b.waiting, b.speaking, b.next, b.outOfStepSince = nil, false, never, never
	return true
}

func (b *Buffer) target(now int64) int64 {
	if now-b.lostAt <= memory && now-b.repairAt <= memory {
		return b.delay.target() + b.repairLead
	}
	return b.delay.target()
}

// Pull returns the step that begins now. Call it again once that has played.
func (b *Buffer) Pull(now int64) Step {
	for len(b.waiting) > 0 && b.waiting[0].at <= b.next-shortestFrame {
		b.dropFirst()
	}
	gap := int64(longestPacket + 1)
	if len(b.waiting) > 0 {
		gap = b.waiting[0].at - b.next
	}
	if gap >= shortestFrame && (b.concealed >= maxConcealed || len(b.waiting) > 0 && b.waiting[0].Start) {
		b.speaking = false
	}
	switch {
	case b.speaking && gap >= shortestFrame:
		return b.fill(now, gap)
	case b.speaking:
		return b.decode(now)
	case len(b.waiting) == 0:
		return Step{Samples: shortestFrame, Play: shortestFrame}
	}
	// A silence can be any length, so this is where the delay changes at once. Speech that has broken off goes on from the present.
	for len(b.waiting) > 1 && !b.waiting[0].Start && b.waiting[1].at+b.target(now) <= now {
		b.dropFirst()
	}
	if wait := int(min(b.waiting[0].at+b.target(now)-now, shortestFrame)); wait > 0 {
		return Step{Samples: wait, Play: wait}
	}
	return b.decode(now)
}

func (b *Buffer) dropFirst() { b.waiting, b.Dropped = slices.Delete(b.waiting, 0, 1), b.Dropped+1 }

func (b *Buffer) decode(now int64) Step {
	frame := b.waiting[0]
	b.waiting = slices.Delete(b.waiting, 0, 1)
	b.speaking, b.next, b.concealed = !frame.End, frame.at+int64(frame.samples), 0
	step := Step{Action: Decode, Packet: frame.Packet, Timestamp: frame.Timestamp, Samples: frame.samples}
	excess := now - frame.at - b.target(now)
	if excess >= int64(frame.samples)+skipExcess && b.sinceSkip >= skipSpacing && b.speaking && len(b.waiting) > 0 && b.waiting[0].at == b.next {
		b.Skipped, b.sinceSkip, step.Action = b.Skipped+1, 0, Skip
		return step
	}
	b.Decoded, b.sinceSkip, step.Play = b.Decoded+1, min(b.sinceSkip+1, skipSpacing), frame.samples
	if most := int64(frame.samples / stretchShare); excess > millisecond {
		step.Play -= int(most)
	} else if excess < -millisecond {
		step.Play += int(most)
	}
	return step
}

// fill stands in for a frame that has not come.
func (b *Buffer) fill(now, gap int64) Step {
	step := Step{Action: Conceal, Timestamp: uint32(b.next), Samples: int(min(gap/shortestFrame*shortestFrame, concealStep))}
	early := now-b.next < b.target(now)-concealStep/2 // then it may yet come, and waiting lengthens the delay as it should
	if len(b.waiting) > 0 {
		if after := b.waiting[0]; gap == int64(after.samples) && hasRepair(after.Packet) {
			step.Action, step.Packet, step.Samples, early = Repair, after.Packet, after.samples, false
		}
	}
	if step.Play = step.Samples; !early {
		b.next += int64(step.Samples)
	}
	if step.Action == Repair {
		b.Repaired, b.concealed = b.Repaired+1, 0
	} else {
		b.Concealed, b.concealed = b.Concealed+1, b.concealed+step.Samples
	}
	if len(b.waiting) > 0 { // or else the speaker may only have stopped
		b.lostAt = now
	}
	return step
}
