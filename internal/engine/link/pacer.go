package link

import "time"

// Streams have no deadline, so they get what the link has spare and no more: they leave in small, evenly spaced
// bursts, at a rate that rises while pings find no queue and falls to just under the link's when they do.
const (
	// burstTime is how much of the rate leaves at once, which is the most that voice waits behind.
	burstTime = 3 * time.Millisecond
	minBurst  = 1100
	// bulkMarkInterval spaces the pings that follow the bursts.
	bulkMarkInterval = 8 * time.Millisecond

	firstBulkRate = 128 << 10
	minBulkRate   = 16 << 10
	maxBulkRate   = 4 << 30

	// After a queue is seen the rate creeps up by the least step. Once it is well past the rate at which that queue
	// formed, each clear round makes the next step larger. So it hovers near a steady link's rate, and soon catches
	// up with one that has become faster.
	leastStep, stepGrowth, greatestStep = 0.012, 1.5, 0.2
	wellPast                            = 1.04
	// retreat is the share of the link's rate that is taken after a queue, less what drains that within drainTime.
	retreat   = 0.95
	drainTime = 250 * time.Millisecond

	// bulkAllowance caps the queue when the link slows suddenly, before any pong can say so.
	bulkAllowance = 20 * time.Millisecond
	// maxAbsence bounds how far a busy peer raises that cap.
	maxAbsence = 250 * time.Millisecond
	// maxLateness bounds the queue that a busy peer excuses, since voice waits behind it if it is real.
	maxLateness = 8 * time.Millisecond
	// A check of whether a queue is ours at all costs a round trip, so it is made at most once in this many, and
	// at most once in checkInterval.
	checkSpacing  = 30
	checkInterval = 2 * time.Second
	// idleRestart is the pause after which the rate is no longer trusted.
	idleRestart = 2 * time.Second
)

// sample is what one pong says of the streams.
type sample struct {
	sentAt    time.Time
	queue     time.Duration
	readAt    time.Duration // on the peer's clock
	delivered int64
}

// pacer sets the rate of stream data. It has no clock.
type pacer struct {
	rate, step float64
	ceiling    float64   // the rate of delivery when a queue was last seen
	nextAt     time.Time // when the next burst may leave
	sentAt     time.Time // when the last one did

	changedAt time.Time // or was last judged
	used      int       // bytes sent since then
	recent    [4]sample // of pings sent since then, oldest first
	count     int
	jitter    time.Duration
	last      sample

	// absence is how long the peer tends to leave its socket unread, as a page does while it draws.
	absence  time.Duration
	together time.Duration // between the first and last ping of its latest read
	// turn is how far apart such reads tend to be, and gap how long it was before the latest.
	turn, gap time.Duration

	// foreign is the part of every queue that a ping found with no stream data before it.
	foreign   time.Duration
	checkedAt time.Time
	// pausing stops the streams until a ping can cross the link without them. That shows a longer path, or
	// someone else's queue, for what it is.
	pausing bool
}

func newPacer() pacer { return pacer{rate: firstBulkRate, step: greatestStep} }

func (p *pacer) burst() int { return int(min(max(p.rate*burstTime.Seconds(), minBurst), maxBatch)) }

func (p *pacer) timeFor(bytes int) time.Duration {
	return time.Duration(float64(bytes) / p.rate * float64(time.Second))
}

// open reports whether more may be in flight, given the round trip with no queue of ours.
func (p *pacer) open(inFlight int, roundTrip time.Duration) bool {
	// Pings must go on while the peer is away, or every one would have waited for it, and look queued.
	span := roundTrip + p.foreign + bulkAllowance + 4*p.jitter + 2*p.absence
	return !p.pausing && float64(inFlight-p.burst()) < p.rate*span.Seconds()
}

func (p *pacer) wrote(now time.Time, bytes int) {
	if bytes == 0 {
		return
	}
	if now.Sub(p.sentAt) > idleRestart && !p.sentAt.IsZero() {
		p.step = greatestStep
		p.setRate(now, max(p.rate/2, min(p.rate, firstBulkRate)))
	}
	// A timer that fires late must not lower the rate, so up to one burst's time is made up for.
	if earliest := now.Add(-burstTime); p.nextAt.Before(earliest) {
		p.nextAt = earliest
	}
	p.nextAt, p.sentAt = p.nextAt.Add(p.timeFor(bytes)), now
	p.used += bytes
}

// observe takes the answer to a ping that was sent with stream data in flight.
func (p *pacer) observe(now time.Time, s sample) {
	// One hiccup must not pass for jitter, which excuses a queue.
	p.jitter += (min((s.queue-p.last.queue).Abs(), 2*p.jitter+time.Millisecond, bulkAllowance) - p.jitter) / 16
	readTogether := p.noteRead(s)
	p.foreign = min(p.foreign, s.queue)
	if s.queue -= p.foreign; s.sentAt.Before(p.changedAt) {
		return
	}
	// Pings that were read together waited for a busy peer. Only the last of them shows what the link added.
	if readTogether && p.count > 0 {
		p.count--
	}
	if p.recent[p.count] = s; p.count+1 < len(p.recent) {
		p.count++
		return
	}

	// Jitter and repairs delay some pings, and a queue delays them all.
	oldest, queue := p.recent[0], min(p.recent[1].queue, p.recent[2].queue, s.queue)
	// Each ping waits for the burst before it, even with no queue, and a busy page often gets it a turn late.
	if queue <= p.timeFor(p.burst())+time.Millisecond+p.jitter+min(p.turn, maxLateness) {
		// A rate that is not used up has not been tested, and would only turn the flow into bursts.
		if p.timeFor(p.used) >= now.Sub(p.changedAt)*4/5 {
			p.speedUp(now)
		} else {
			p.setRate(now, p.rate)
		}
		return
	}
	delivery := float64(s.delivered-oldest.delivered) / max(s.readAt-oldest.readAt, time.Microsecond).Seconds()
	p.step, p.ceiling = leastStep, min(delivery, p.rate/retreat)
	p.setRate(now, min(max(delivery*(retreat-queue.Seconds()/drainTime.Seconds()), delivery/2, p.rate/4), p.rate))
	p.pausing = now.Sub(p.checkedAt) >= max(checkInterval, checkSpacing*now.Sub(s.sentAt))
}

// noteRead reports whether the peer read this ping together with the one before.
func (p *pacer) noteRead(s sample) (together bool) {
	apart := s.sentAt.Sub(p.last.sentAt)
	if together = !p.last.sentAt.IsZero() && 4*(s.readAt-p.last.readAt) < apart; together {
		if p.together == 0 {
			p.turn += (min(p.gap, maxAbsence) - p.turn) / 4
		}
		p.together += apart
	} else {
		p.gap, p.turn = s.readAt-p.last.readAt, p.turn-p.turn/64
		p.absence += (min(p.together, maxAbsence) - p.absence) / 8
		p.together = 0
	}
	p.last = s
	return together
}

func (p *pacer) speedUp(now time.Time) {
	halfwayBack := (p.rate + retreat*p.ceiling) / 2 // after a deep retreat
	p.setRate(now, max(p.rate*(1+p.step), halfwayBack))
	if p.rate > wellPast*p.ceiling {
		p.step = min(p.step*stepGrowth, greatestStep)
	}
}

// resume ends a pause, if there is one, when a ping leaves with no stream data before it.
func (p *pacer) resume(now time.Time) (resumed bool) {
	if resumed = p.pausing; resumed {
		p.pausing, p.checkedAt = false, now
		p.setRate(now, p.rate)
	}
	return resumed
}

// observeAlone takes the answer to that ping: the queue it found, and how much longer it showed the path to be.
func (p *pacer) observeAlone(queue, longer time.Duration) {
	if queue+longer > p.foreign+time.Millisecond+p.jitter {
		p.step = greatestStep // the last retreats were from no queue of ours
	}
	p.foreign = queue
}

func (p *pacer) setRate(now time.Time, rate float64) {
	p.rate, p.changedAt, p.count, p.used = min(max(rate, minBulkRate), maxBulkRate), now, 0, 0
}
