package shard

import "time"

const (
	// batchPause is how long a busy loop lets datagrams gather. Wake-ups and system calls are most of its cost.
	batchPause = time.Millisecond

	// A loop is busy while it hears from busyPeers peers in an average pause, over a window that spans a few frames
	// of a game. Counting peers and not datagrams keeps a lone stream, however fast, from being slowed.
	busyPeers  = 5
	busyWindow = 100 * time.Millisecond
)

// load decides whether a loop forwards at once or in batches.
type load struct {
	windowStart time.Time
	heard       int
	wasBusy     bool
}

// Heard counts a peer's datagram towards the load.
func (l *Loop[P]) Heard(now time.Time, e *Entry[P]) {
	if now.Sub(e.countedAt) >= batchPause {
		e.countedAt = now
		l.load.heard++
	}
}

func (l *load) busy(now time.Time) bool {
	if elapsed := now.Sub(l.windowStart); elapsed >= busyWindow {
		*l = load{windowStart: now, wasBusy: int64(l.heard) >= busyPeers*int64(elapsed/batchPause)}
	}
	return l.wasBusy
}
