package gather

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type writer struct {
	askedAt time.Time
	longest *atomic.Int64
	woken   *atomic.Int64
}

func (w writer) Wake() {
	w.woken.Add(1)
	w.longest.Store(max(w.longest.Load(), int64(time.Since(w.askedAt))))
}

func TestWritersWaitOnlyWhileTheGroupIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group
		for _, phase := range []struct {
			perSecond int
			gathers   bool
		}{{1000, false}, {1500, true}, {1000, true}, {500, false}, {50_000, true}, {1, false}} {
			var longest, woken atomic.Int64
			deferred, last := int64(0), false
			for range max(phase.perSecond/2, 3) {
				time.Sleep(time.Second / time.Duration(phase.perSecond))
				if last = group.Defer(time.Now(), writer{time.Now(), &longest, &woken}); last {
					deferred++
				}
			}
			time.Sleep(Interval)
			synctest.Wait()
			if last != phase.gathers || woken.Load() != deferred || time.Duration(longest.Load()) > Interval {
				t.Fatalf("%+v: gathering is %t, %d of %d were woken, and the longest wait was %v",
					phase, last, woken.Load(), deferred, time.Duration(longest.Load()))
			}
		}
	})
}
