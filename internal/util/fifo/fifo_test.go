package fifo

import (
	"math/rand/v2"
	"testing"
)

func TestQueueMatchesASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var q Queue[int]
	var want []int
	for n := range 5000 {
		switch op := random.IntN(5); {
		case op < 3 || len(want) == 0:
			q.Push(n)
			want = append(want, n)
		default:
			if got := q.Pop(); got != want[0] {
				t.Fatalf("popped %d, want %d", got, want[0])
			}
			want = want[1:]
		}
		if q.Len() != len(want) || len(want) > 0 && *q.At(len(want) - 1) != want[len(want)-1] {
			t.Fatalf("after %d steps the queue differs", n)
		}
	}
}
