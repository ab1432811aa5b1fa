package link

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/frame"
	"github.com/culvert/culvert/internal/outbox"
)

// A page reads its socket between other work, however fast the link is.
func TestStreamsKeepTheirRateToAPeerThatIsOftenBusy(t *testing.T) {
	for seed := range uint64(5) {
		random, origin := rand.New(rand.NewPCG(seed, 0)), time.Unix(1e9, 0)
		f := newFlight(origin)
		var unread []uint64
		var busyUntil time.Duration
		for elapsed := time.Duration(0); elapsed < 30*time.Second; elapsed += time.Millisecond {
			now := origin.Add(elapsed)
			if elapsed >= busyUntil {
				for _, id := range unread {
					f.answered(now, frame.Pong{ID: id, ReadAt: elapsed})
				}
				if unread = nil; random.IntN(30) == 0 {
					busyUntil = elapsed + time.Duration(20+random.IntN(60))*time.Millisecond
				}
			}
			f.wrote(now, outbox.Budget{Bulk: f.budget(now).Bulk})
			if f.wantsMark(now, !f.bulkOpen()) {
				if id, ok := f.mark(now); ok {
					unread = append(unread, id)
				}
			}
		}
		if f.acked.bulk < 50_000_000 {
			t.Errorf("seed %d: %d bytes arrived in 30 s", seed, f.acked.bulk)
		}
	}
}
