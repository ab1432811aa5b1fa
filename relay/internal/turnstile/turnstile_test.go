package turnstile

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAHeavyReaderWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := New()
		turns.passing <- struct{}{} // another is passing
		light := Reader{Turnstile: turns}
		for range 1000 {
			light.Took(1200)
			time.Sleep(5 * time.Millisecond)
		}

		taken := make(chan int, 10)
		go func() {
			heavy := Reader{Turnstile: turns}
			for n := range cap(taken) {
				heavy.Took(Turn)
				taken <- n
			}
		}()
		if synctest.Wait(); len(taken) != 1 {
			t.Errorf("a heavy reader had %d turns while another was passing", len(taken))
		}
		<-turns.passing
		if synctest.Wait(); len(taken) != cap(taken) {
			t.Errorf("alone, it had only %d turns", len(taken))
		}
	})
}

func TestOnlyALongLineRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := New()
		timeToPass := func(othersWaiting int64) time.Duration {
			time.Sleep(restEvery)
			turns.waiting.Store(othersWaiting)
			began := time.Now()
			turns.pass()
			return time.Since(began)
		}
		if short, long := timeToPass(turns.longLine-1), timeToPass(turns.longLine); short != 0 || long != rest {
			t.Errorf("a short line took %v, and a long one %v", short, long)
		}
	})
}
