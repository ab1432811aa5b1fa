package litenet

import "time"

const (
	// batchPause is how long a busy shard lets datagrams gather. Wake-ups and system calls are most of its cost.
	batchPause = time.Millisecond

	// A shard is busy while it hears from busyPeers peers in an average pause, over a window that spans a few frames
	// of a game. Counting peers and not datagrams keeps a lone stream, however fast, from being slowed.
	busyPeers  = 5
	busyWindow = 100 * time.Millisecond
)

// pacer decides whether a shard forwards at once or in batches.
type pacer struct {
	windowStart time.Time
	heard       int
	wasBusy     bool
}

func (pc *pacer) hear(now time.Time, p *Peer) {
	if now.Sub(p.countedAt) >= batchPause {
		p.countedAt = now
		pc.heard++
	}
}

func (pc *pacer) busy(now time.Time) bool {
	if elapsed := now.Sub(pc.windowStart); elapsed >= busyWindow {
		*pc = pacer{windowStart: now, wasBusy: int64(pc.heard) >= busyPeers*int64(elapsed/batchPause)}
	}
	return pc.wasBusy
}
