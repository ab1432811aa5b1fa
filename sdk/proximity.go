package sdk

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/culvert/culvert/pipe"
)

// Position is a place in the game's world, in any unit.
type Position struct{ X, Y, Z float64 }

// Proximity turns players' positions into lists for [Pipe.SetHearing]. Keep one for each pipe, since it remembers who heard whom.
type Proximity struct {
	// Two players start to hear each other within Range, and stop past Range plus Margin, so that nobody flickers at the
	// edge. The default Margin is a tenth of Range.
	Range, Margin float64

	near map[string]map[string]float64 // distances
}

// Update lists the nearest [pipe.MaxHeard] in range of each player. One who has dropped out since the last call gets an empty list.
func (p *Proximity) Update(positions map[string]Position) map[string][]string {
	reach := p.Range + cmp.Or(p.Margin, p.Range/10)
	players := slices.SortedFunc(maps.Keys(positions), func(a, b string) int { return cmp.Compare(positions[a].X, positions[b].X) })
	near := make(map[string]map[string]float64, len(players))
	for _, player := range players {
		near[player] = map[string]float64{}
	}
	for i, a := range players {
		for _, b := range players[i+1:] {
			from, to := positions[a], positions[b]
			if to.X-from.X > reach {
				break
			}
			distance := math.Hypot(math.Hypot(to.X-from.X, to.Y-from.Y), to.Z-from.Z)
			if _, heard := p.near[a][b]; distance <= p.Range || heard && distance <= reach {
				near[a][b], near[b][a] = distance, distance
			}
		}
	}
	lists := make(map[string][]string, len(near))
	for player := range p.near {
		lists[player] = []string{}
	}
	for player, others := range near {
		nearest := slices.SortedFunc(maps.Keys(others), func(a, b string) int { return cmp.Or(cmp.Compare(others[a], others[b]), cmp.Compare(a, b)) })
		lists[player] = append([]string{}, nearest[:min(len(nearest), pipe.MaxHeard)]...)
		slices.Sort(lists[player])
	}
	p.near = near
	return lists
}
