package sdk_test

import (
	"math"
	"testing"

	"github.com/culvert/culvert/sdk"
)

func TestNobodyFlickersAtTheEdgeOfTheRange(t *testing.T) {
	proximity := sdk.Proximity{Range: 10}
	for i, step := range []struct {
		y     float64
		heard int
	}{{10.5, 0}, {10, 1}, {10.9, 1}, {11.1, 0}, {10.5, 0}, {1, 1}} {
		lists := proximity.Update(map[string]sdk.Position{"a": {}, "b": {Y: step.y}, "lost": {X: math.NaN()}})
		if len(lists["a"]) != step.heard || len(lists["b"]) != step.heard || len(lists["lost"]) > 0 {
			t.Fatalf("step %d, at %v: %v", i, step.y, lists)
		}
	}
	if list, named := proximity.Update(map[string]sdk.Position{"a": {}})["b"]; !named || len(list) > 0 {
		t.Fatalf("a player who dropped out has the list %v, named %v", list, named)
	}
}
