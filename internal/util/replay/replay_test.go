package replay

import (
	"math/rand/v2"
	"testing"
)

func TestFilterAgreesWithASet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var filter Filter
	seen, highest := map[uint64]bool{}, uint64(0)
	for range 100_000 {
		counter := uint64(max(int(highest)-size-50+random.IntN(size+60), 0))
		if random.IntN(2000) == 0 {
			counter += random.Uint64N(4 * size)
		}
		want := !seen[counter] && counter+size > highest
		if got := filter.Accept(counter); got != want {
			t.Fatalf("%d, with %d the highest: accepted is %v", counter, highest, got)
		}
		seen[counter], highest = true, max(highest, counter)
	}
}
