package link

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
)

// busyPeer reads its socket between other work, as a page does.
type busyPeer struct {
	idle              int // the mean of the milliseconds between two pieces of work
	shortest, longest int // the milliseconds that one takes
	// late makes nine reads in ten find only what had come by the read before, as Chromium's WebSocket does between frames.
	late bool
}

// pour streams to the peer for 30 s, over a link with no delay of its own. It returns the bytes that arrived, and the
// mean time that they queued at the link in the last 20 s.
func (p busyPeer) pour(seed uint64, bytesPerSecond int) (arrived int64, queued time.Duration) {
	type ping struct {
		id        uint64
		arrivesAt time.Duration
	}
	random, origin := rand.New(rand.NewPCG(seed, 0)), time.Unix(1e9, 0)
	f := newFlight(origin)
	var unread []ping
	var readAt, busyUntil, linkFreeAt time.Duration
	for elapsed := time.Duration(0); elapsed < 30*time.Second; elapsed += time.Millisecond {
		now := origin.Add(elapsed)
		if elapsed >= busyUntil {
			upTo := elapsed
			if p.late && random.IntN(10) > 0 {
				upTo = readAt
			}
			for readAt = elapsed; len(unread) > 0 && unread[0].arrivesAt <= upTo; unread = unread[1:] {
				f.answered(now, frame.Pong{ID: unread[0].id, ReadAt: elapsed})
			}
			if random.IntN(p.idle) == 0 {
				busyUntil = elapsed + time.Duration(p.shortest+random.IntN(p.longest-p.shortest+1))*time.Millisecond
			}
		}
		if linkFreeAt = max(linkFreeAt, elapsed); elapsed >= 10*time.Second {
			queued += (linkFreeAt - elapsed) / 20_000
		}
		burst := f.budget(now).Bulk
		f.wrote(now, outbox.Budget{Bulk: burst})
		linkFreeAt += time.Duration(burst) * time.Second / time.Duration(bytesPerSecond)
		if f.wantsMark(now, !f.bulkOpen()) {
			if id, ok := f.mark(now); ok {
				unread = append(unread, ping{id, linkFreeAt})
			}
		}
	}
	return f.acked.bulk, queued
}

func TestStreamsKeepTheirRateToABusyPeer(t *testing.T) {
	peers := map[string]busyPeer{
		"often busy":            {idle: 30, shortest: 20, longest: 80},
		"a frame late, at 60":   {idle: 1, shortest: 16, longest: 17, late: true},
		"at 30 frames a second": {idle: 1, shortest: 33, longest: 33},
		"at 10 frames a second": {idle: 1, shortest: 90, longest: 110},
		"starved":               {idle: 3, shortest: 20, longest: 300},
	}
	for name, peer := range peers {
		for seed := range uint64(3) {
			if arrived, _ := peer.pour(seed, 100_000_000); arrived < 50_000_000 {
				t.Errorf("%s, seed %d: %d bytes crossed a fast link", name, seed, arrived)
			}
			if arrived, queued := peer.pour(seed, 500_000); arrived < 4_000_000 || queued > 10*time.Millisecond {
				t.Errorf("%s, seed %d: %d bytes crossed a slow link, and queued for %v", name, seed, arrived, queued)
			}
		}
	}
}
