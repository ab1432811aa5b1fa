package store

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestSortedSetAgreesWithAMap(t *testing.T) {
	var set sortedSet
	model := map[string]bool{}
	random := rand.New(rand.NewPCG(1, 2))
	for _, shareAdded := range []float64{0.9, 0.5, 0} {
		for range 40 * maxRun {
			if name := strconv.Itoa(random.IntN(8 * maxRun)); random.Float64() < shareAdded {
				set.add(name)
				model[name] = true
			} else {
				set.remove(name)
				delete(model, name)
			}
		}
		var names []string
		for name, ok := set.next(""); ok; name, ok = set.next(name) {
			names = append(names, name)
		}
		if want := slices.Sorted(maps.Keys(model)); !slices.Equal(names, want) {
			t.Fatalf("the set holds %v, want %v", names, want)
		}
	}
}
