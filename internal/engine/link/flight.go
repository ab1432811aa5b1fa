package link

import (
	"math"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/fifo"
)

// Bytes handed to a transport can be neither withdrawn nor overtaken, and both TCP and QUIC will take seconds'
// worth. So a link keeps only a little in flight, and the rest waits in the outbox, where priorities apply and
// stale messages can be dropped. Pings mark places in the flow, and their pongs show the rate of delivery. The
// limit is that rate times a round trip plus an allowance: on a full link the allowance is the queue's length,
// and on any other it is the room to speed up.
const (
	reliableAllowance   = 80 * time.Millisecond
	unreliableAllowance = 160 * time.Millisecond
	// fullQueue is the queueing delay from which the measured rate is taken as all that the link has.
	fullQueue = 40 * time.Millisecond

	maxBackQueue = 2 * unreliableAllowance

	// minRate, in bytes a second, is what a link is trusted with unmeasured: several voices.
	minRate = 32 << 10
	// rateHalfLife forgets a rate that is not in use, but not between a video's keyframes.
	rateHalfLife = 2 * time.Second
	maxFlight    = 8 << 20
	// maxDrift is one part in how many the two clocks may run apart.
	maxDrift = 5000
	firstRTT = 100 * time.Millisecond

	// quietFlight is too little to queue behind, so such a ping shows the path's own round trip.
	quietFlight = 1024
	// A steady flow is marked this often, so that a slowing link is noticed.
	markBytes    = 2048
	markInterval = 100 * time.Millisecond
	maxMarks     = 128

	minBatch = 1024
	maxBatch = 64 << 10
)

// tally counts data bytes since the connection began.
type tally struct{ all, reliable, bulk int64 }

// mark is a ping that awaits its pong.
type mark struct {
	id      uint64
	at      time.Time
	sent    tally
	acked   int64 // what had been acknowledged by then,
	ackedAt time.Time
	alone   bool // the streams were paused for it
}

// flight decides how much data may be on its way. It has no clock.
type flight struct {
	rate float64       // bytes a second
	base time.Duration // the round trip with no queue of ours
	// backQueue is the delay that the peer's own data adds to pongs. It is no reason for us to slow down.
	backQueue   time.Duration
	smoothed    time.Duration
	filled      bool // the link has been seen full since it was last quiet
	measured    bool
	lossy       bool // the path repairs nothing, so a pong may acknowledge data that was lost
	sent, acked tally
	marks       fifo.Queue[mark]
	last        mark

	origin, ackedAt time.Time
	queue           time.Duration // how long the last ping waited on its way out
	leastOut        recentLeast   // the way out, plus the difference between the two clocks
	baseBack        time.Duration // the way back on a trip with no queue, plus the difference between the two clocks

	// These are for a lossy path.
	received  int64 // by the peer's count
	lost      int64
	lostShare float64 // lately

	pacer pacer
}

func newFlight(now time.Time) flight {
	return flight{origin: now, ackedAt: now, rate: minRate, base: firstRTT, pacer: newPacer()}
}

func (f *flight) limit(allowance time.Duration) int {
	return int(min(f.rate*(f.base+f.backQueue+allowance).Seconds(), maxFlight))
}

// budget is what the next batch may hold. Batches are a fraction of the limit, so that marks fall between them.
func (f *flight) budget(now time.Time) outbox.Budget {
	// Streams are left out, since they give way by themselves.
	inFlight, reliableInFlight := int(f.sent.all-f.acked.all)-f.bulkInFlight(), int(f.sent.reliable-f.acked.reliable)
	unreliable, reliable := f.limit(unreliableAllowance), f.limit(reliableAllowance)
	batch := min(max(reliable/4, minBatch), maxBatch)
	// Reliable data beyond its limit, as when the rate has just fallen, must not silence voice.
	unreliableRoom := unreliable - inFlight + max(reliableInFlight-reliable, 0)
	if !f.filled {
		reliable = f.limit(max(reliableAllowance, f.base*3/2)) // or a long path would take seconds to fill
	}
	bulk := 0
	if !f.lossy && f.bulkOpen() && !now.Before(f.pacer.nextAt) {
		bulk = f.pacer.burst()
	}
	return outbox.Budget{
		Bulk:       bulk,
		Unreliable: min(unreliableRoom, batch),
		Light:      min(unreliableRoom+unreliable/4, batch),
		// Reliable data keeps a quarter of its limit whatever else flows, or a flood could starve it.
		Reliable: min(max(reliable-inFlight, reliable/4-reliableInFlight), batch),
	}
}

func (f *flight) bulkInFlight() int { return int(f.sent.bulk - f.acked.bulk) }

func (f *flight) bulkOpen() bool { return f.pacer.open(f.bulkInFlight(), f.base+f.backQueue) }

func (f *flight) wrote(now time.Time, taken outbox.Budget) {
	if f.sent == f.acked {
		f.ackedAt = now // idle time says nothing about the rate
	}
	f.sent.all += int64(taken.Unreliable + taken.Reliable + taken.Bulk)
	f.sent.bulk += int64(taken.Bulk)
	f.pacer.wrote(now, taken.Bulk)
	f.sent.reliable += int64(taken.Reliable)
}

// wantsMark reports whether a ping should follow what was just written.
func (f *flight) wantsMark(now time.Time, blocked bool) bool {
	unmarked := int(f.sent.all - f.last.sent.all)
	return unmarked >= f.limit(unreliableAllowance)/3 ||
		unmarked >= markBytes && now.Sub(f.last.at) >= markInterval ||
		f.sent.bulk > f.last.sent.bulk && now.Sub(f.last.at) >= max(bulkMarkInterval, f.smoothed/(maxMarks/4)) ||
		blocked && (unmarked >= minBatch || f.marks.Len() == 0)
}

// mark numbers a ping, unless too many are unanswered.
func (f *flight) mark(now time.Time) (id uint64, ok bool) {
	if f.marks.Len() == maxMarks {
		return 0, false
	}
	f.last = mark{id: f.last.id + 1, at: now, sent: f.sent, acked: f.acked.all, ackedAt: f.ackedAt}
	f.last.alone = f.bulkInFlight() == 0 && f.pacer.resume(now)
	f.marks.Push(f.last)
	return f.last.id, true
}

// forget gives up on the pings that are waiting, and on the data before them.
func (f *flight) forget() {
	f.marks, f.acked, f.last.sent = fifo.Queue[mark]{}, f.sent, f.sent
}

// overdue is the age of the oldest unanswered ping.
func (f *flight) overdue(now time.Time) time.Duration {
	if f.marks.Len() == 0 {
		return 0
	}
	return now.Sub(f.marks.Front().at)
}

// answered takes a pong, and reports whether it names a ping that was waiting for one.
func (f *flight) answered(now time.Time, pong frame.Pong) bool {
	if f.marks.Len() == 0 || pong.ID < f.marks.Front().id || pong.ID > f.last.id {
		return false
	}
	m := f.marks.Pop()
	for m.id < pong.ID {
		m = f.marks.Pop()
	}
	delivered := m.sent.all - m.acked
	quiet := delivered <= quietFlight
	f.baseBack += now.Sub(f.ackedAt) / maxDrift
	oldBase := f.base
	queue := f.measureDelay(now.Sub(m.at), now.Sub(f.origin)-pong.ReadAt, quiet)
	// Voice alone is light enough to pass for quiet, and so raises the base even when it has filled a narrow link.
	out := pong.ReadAt - m.at.Sub(f.origin)
	f.queue = max(queue, min(out-f.leastOut.add(now, out), now.Sub(m.at)))
	f.filled = !quiet && (f.filled || queue >= fullQueue)

	if m.alone {
		f.pacer.observeAlone(queue, f.base-oldBase)
	} else if m.sent.bulk > f.acked.bulk {
		f.pacer.observe(now, sample{sentAt: m.at, queue: queue, readAt: pong.ReadAt, delivered: m.sent.bulk})
	}

	if sent := m.sent.all - f.acked.all; f.lossy && sent > 0 {
		arrived := min(max(int64(pong.Received)-f.received, 0), sent)
		f.received, f.lost = int64(pong.Received), f.lost+sent-arrived
		f.lostShare += (1 - float64(arrived)/float64(sent) - f.lostShare) / 4
	}
	latest := (1 - f.lostShare) * float64(delivered) / max(now.Sub(m.ackedAt), 100*time.Microsecond).Seconds()
	remembered := f.rate * math.Exp2(-now.Sub(f.ackedAt).Seconds()/rateHalfLife.Seconds())
	if queue >= fullQueue {
		remembered = 0
	}
	f.rate = max(latest, remembered, minRate)
	f.acked, f.ackedAt = m.sent, now
	return true
}

// loss is the share of the data acknowledged so far that never arrived.
func (f *flight) loss() float64 { return float64(f.lost) / float64(max(f.acked.all, 1)) }

// measureDelay takes one round trip and its way back, and returns how long the ping queued on its way out.
func (f *flight) measureDelay(rtt, back time.Duration, quiet bool) time.Duration {
	if !f.measured {
		f.measured, f.smoothed, f.base, f.baseBack = true, rtt, rtt, back
	}
	f.smoothed += (rtt - f.smoothed) / 8
	// Only a quiet ping may raise the base. Any other could mistake our own queue for a longer path.
	if rtt <= f.base || quiet {
		f.base, f.baseBack = rtt, back
	}
	f.baseBack = min(f.baseBack, back)
	backQueue := min(back-f.baseBack, rtt-f.base, maxBackQueue)
	f.backQueue = max(backQueue, f.backQueue*7/8) // it comes in waves, and the limit must span a whole one
	return rtt - f.base - backQueue
}
