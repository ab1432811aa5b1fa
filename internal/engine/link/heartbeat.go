package link

import (
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/pipe"
)

// idleAfter is how long nothing must flow before heartbeats slow down. It spans the pauses of a conversation.
const idleAfter = 5 * time.Second

// moment is a time since a link's origin that any goroutine may read or set. It is 0 until it is set.
type moment struct{ atomic.Int64 }

func (l *Link) stamp(now time.Time) int64  { return int64(max(now.Sub(l.origin), 1)) }
func (l *Link) timeOf(m *moment) time.Time { return l.origin.Add(time.Duration(m.Load())) }

// heard notes word from the peer, and reports whether it is the first.
func (l *Link) heard(now time.Time) bool { return l.heardAt.Swap(l.stamp(now)) == 0 }

func (l *Link) asked(now time.Time) {
	if l.askedAt.Load() <= l.heardAt.Load() {
		l.askedAt.Store(l.stamp(now))
	}
}

// StayActive keeps heartbeats quick for a while, as any frame does. It reports whether they had slowed down.
func (l *Link) StayActive(now time.Time) (wasIdle bool) {
	stamp := l.stamp(now)
	if wasIdle = stamp-l.activeAt.Swap(stamp) > int64(idleAfter); wasIdle {
		l.config.Outbox.Wake() // for the deadline's sake
	}
	return wasIdle
}

func (l *Link) activeAround(at time.Time) bool { return at.Sub(l.timeOf(&l.activeAt)) <= idleAfter }

// nextBeat needs the lock. Any ping counts as a heartbeat.
func (l *Link) nextBeat() time.Time {
	last, interval := l.beatAt, l.config.Heartbeat
	if l.flight.last.at.After(last) {
		last = l.flight.last.at
	}
	// Reliable data is followed by a ping even in a stream that sleeps, so that its sender learns of a dead one.
	if l.flight.sent.reliable > l.flight.last.sent.reliable {
		return last.Add(interval)
	}
	if l.path.Load().isHealthy() {
		interval = max(interval, l.config.SleepingHeartbeat)
	} else if !l.activeAround(last) {
		interval = max(interval, l.config.IdleHeartbeat)
	}
	return last.Add(interval)
}

// checkPeer pings the peer, and gives up on one that is silent or does not read.
func (l *Link) checkPeer(now time.Time) {
	if l.Unanswered(now) >= Timeout {
		cause := pipe.ErrTimeout.Errorf("no answer for %v: check the network, and that the peer still reads", Timeout)
		cause.Temporary = true
		l.Close(now, cause)
	} else if err := l.config.Outbox.Err(); err != nil {
		l.Close(now, err)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.nextBeat().Sub(now) <= l.config.Heartbeat/8 {
		l.beatAt = now
		l.asked(now)
		// Nothing may precede the answer to the peer's first frame.
		if l.beat = l.heardAt.Load() != 0; l.beat {
			l.config.Outbox.Wake()
		}
	}
}

func (l *Link) beatNow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.beat = true
	l.config.Outbox.Wake()
}
