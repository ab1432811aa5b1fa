package bench

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// play has member 1 of group 7 send 100 messages that count, after 50 that do not, by way of a relay.
func play(t *testing.T, relay func(n int, message []byte, ear *Ear)) (report Report) {
	synctest.Test(t, func(t *testing.T) {
		r, err := NewRun(Options{WarmUp: 500 * time.Millisecond, Duration: time.Second}, "message")
		if err != nil {
			t.Fatal(err)
		}
		r.sleep = time.Sleep
		ear, n := r.NewEar(7, 64), -51
		speaker := Speaker{Group: 7, Member: 1, Listeners: 1, Send: func(message []byte) error {
			n++
			relay(n, slices.Clone(message), ear)
			return nil
		}}
		if report, err = r.Play(t.Context(), []Speaker{speaker}, 100, 64); err != nil {
			t.Fatal(err)
		}
	})
	return report
}

func TestEveryFaultOfARelayIsCounted(t *testing.T) {
	got := play(t, func(n int, message []byte, ear *Ear) {
		from := 1
		switch n {
		case 0:
			return
		case 1:
			message[63]++
		case 2:
			message = message[:63]
		case 3:
			message[0]++
		case 4:
			from = 2
		case 5:
			ear.Hear(from, message)
		}
		ear.Hear(from, message)
	})
	if got.Due != 100 || got.Delivered != 95 || got.Wrong != 5 || got.DeliveredShare != 0.95 {
		t.Fatalf("got %+v", got)
	}
}

func TestSendingKeepsToItsScheduleWhateverComesBack(t *testing.T) {
	var listener sync.Mutex // an ear is for one goroutine at a time
	got := play(t, func(_ int, message []byte, ear *Ear) {
		time.AfterFunc(300*time.Millisecond, func() {
			listener.Lock()
			defer listener.Unlock()
			ear.Hear(1, message)
		})
	})
	if got.Delivered != 100 || got.Seconds != 1 || got.P50Ms < 297 || got.P99Ms > 303 || got.Generator.LateP99Ms > 0 {
		t.Fatalf("got %+v", got)
	}
}

func TestAGeneratorThatFallsBehindSaysSo(t *testing.T) {
	got := play(t, func(_ int, message []byte, ear *Ear) {
		time.Sleep(12 * time.Millisecond)
		ear.Hear(1, message)
	})
	if !got.Generator.Bottleneck || got.Generator.LateP99Ms < 200 {
		t.Fatalf("got %+v", got.Generator)
	}
}

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	var h histogram
	random, values := rand.New(rand.NewPCG(1, 1)), make([]time.Duration, 1000)
	for i := range values {
		values[i] = time.Duration(random.Int64N(1 << random.IntN(50)))
		h.add(values[i])
	}
	slices.Sort(values)
	for _, share := range []float64{0, 0.125, 0.25, 0.5, 0.75, 0.96875} {
		if got, want := h.quantile(share), values[int(share*1000)]; (got - want).Abs() > want/100 {
			t.Errorf("at %v got %v, want %v", share, got, want)
		}
	}
}
