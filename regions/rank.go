// Package regions finds the best region for a player or a party. A [Prober] measures, and [Rank] decides.
package regions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/culvert/culvert/broker/api"
)

const (
	// tieMargin is how far above the lowest score another still counts as equal, so that the mean decides.
	tieMargin = 0.1
	// A move interrupts players, so it must gain both this many milliseconds and this share of the score.
	moveGainMs    = 10
	moveGainShare = 1.0 / 3
)

// Rank orders the regions that have room, best first. It takes any input: a measurement that is out of range
// counts as a region not reached, and one for a region that is not listed is skipped. Ids ignore case.
//
// A player's score is the round trip, plus 5 ms for each percent of loss, plus a penalty as the region nears
// full. A party's is its worst player's, once the tenth of the party that the region serves worst is left out.
// Among scores within 10% of the lowest, the better mean wins, then the region that more players reached, and then
// the id. The current region is kept unless another is better by both 10 ms and a third.
func Rank(regions []api.Region, request api.RankRequest) api.Ranking {
	standings := score(regions, request.Players)
	slices.SortFunc(standings, func(a, b standing) int {
		return cmp.Or(a.missing-b.missing, cmp.Compare(a.worst, b.worst), strings.Compare(a.id, b.id))
	})
	rest := standings
	if keepCurrent(standings, request.Current) {
		rest = standings[1:]
	}
	// "Within 10%" is not transitive, so it cannot be a sort's comparison. Each place is decided in turn.
	for i := range rest {
		breakTie(rest[i:])
	}

	ranking := api.Ranking{Ranking: make([]api.RankedRegion, len(standings))}
	for i, s := range standings {
		ranking.Ranking[i] = s.entry()
	}
	if len(standings) > 0 && standings[0].counted > 0 {
		ranking.Best = standings[0].id
	}
	return ranking
}

// keepCurrent moves the current region to the front of sorted standings, unless the leader is worth a move.
func keepCurrent(standings []standing, id string) bool {
	i := slices.IndexFunc(standings, func(s standing) bool { return fold(s.id) == fold(id) })
	if i < 0 || standings[i].counted == 0 {
		return false
	}
	current, leader := &standings[i], standings[0]
	gain := current.worst - leader.worst
	if current.missing > leader.missing || gain >= moveGainMs && gain >= current.worst*moveGainShare {
		current.note = fmt.Sprintf("the current region, but %s is clearly better", leader.id)
		return false
	}
	current.note = "kept as the current region, since no other is better by both 10 ms and a third"
	moveToFront(standings, i)
	return true
}

// breakTie moves the winner among the leaders of sorted standings to the front, and leaves the rest sorted.
func breakTie(standings []standing) {
	leader, winner := standings[0], 0
	for i, s := range standings {
		if s.missing > leader.missing || s.worst > leader.worst*(1+tieMargin) {
			break
		}
		best := standings[winner]
		if cmp.Or(cmp.Compare(s.mean, best.mean), s.unreached()-best.unreached(), strings.Compare(s.id, best.id)) < 0 {
			winner = i
		}
	}
	if winner > 0 {
		standings[winner].note = fmt.Sprintf("within 10%% of %s, and its mean is no worse", leader.id)
		moveToFront(standings, winner)
	}
}

func moveToFront(standings []standing, i int) {
	moved := standings[i]
	copy(standings[1:], standings[:i])
	standings[0] = moved
}
