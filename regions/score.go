package regions

import (
	"fmt"
	"math"
	"strings"

	"github.com/culvert/culvert/broker/api"
)

const (
	// lossCostMs is what total loss would cost: 5 ms for each percent.
	lossCostMs = 500
	// The penalty for load rises evenly from nothing at crowdedLoad to fullCostMs at full. Regions so shed the
	// players who have a good second choice first.
	crowdedLoad = 0.8
	fullCostMs  = 50
	// maxRTTMs is beyond any path that a game could use.
	maxRTTMs = 10_000
	// unreachedCostMs is above any score. JSON has no infinity.
	unreachedCostMs = 100_000
)

// standing is how one region serves a party. Its scores cover the players who reached it.
type standing struct {
	id                 string
	load               float64
	reached, unreached int
	worst, total       float64
	worstPath          api.Measurement
	note               string // why its place is not its score's
}

func score(regions []api.Region, players []api.Measurements) []standing {
	var standings []standing
	index := map[string]int{}
	for _, region := range regions {
		if _, repeated := index[fold(region.ID)]; repeated || region.ID == "" || region.Load >= 1 {
			continue
		}
		index[fold(region.ID)] = len(standings)
		standings = append(standings, standing{id: region.ID, load: region.Load, unreached: len(players)})
	}
	counted := make([]bool, len(standings)) // one player has one say in each region
	for _, player := range players {
		clear(counted)
		for _, path := range player.Regions {
			if i, known := index[fold(path.ID)]; known && usable(path) && !counted[i] {
				counted[i] = true
				standings[i].add(path)
			}
		}
	}
	return standings
}

func fold(id string) string { return strings.ToLower(id) }

// usable is written so that NaN fails it.
func usable(path api.Measurement) bool {
	return path.RTTMs >= 0 && path.RTTMs <= maxRTTMs && path.Loss >= 0 && path.Loss < 1
}

func (s *standing) add(path api.Measurement) {
	cost := path.RTTMs + path.Loss*lossCostMs + s.loadCost()
	if cost >= s.worst {
		s.worst, s.worstPath = cost, path
	}
	s.total += cost
	s.reached++
	s.unreached--
}

func (s *standing) loadCost() float64 {
	if s.load > crowdedLoad {
		return fullCostMs * (s.load - crowdedLoad) / (1 - crowdedLoad)
	}
	return 0
}

func (s *standing) mean() float64 { return s.total / float64(max(s.reached, 1)) }

func (s *standing) entry() api.RankedRegion {
	return api.RankedRegion{
		Region: s.id, Score: rounded(s.worst + float64(s.unreached)*unreachedCostMs), Unreached: s.unreached,
		Reason: s.reason(),
	}
}

func (s *standing) reason() string {
	if s.reached == 0 {
		return "not reached: no answer, or no usable measurement"
	}
	reason := fmt.Sprintf("%g ms round trip", rounded(s.worstPath.RTTMs))
	if loss := s.worstPath.Loss; loss > 0 {
		reason += fmt.Sprintf(" + %g ms for %g%% loss", rounded(loss*lossCostMs), rounded(loss*100))
	}
	if cost := s.loadCost(); cost > 0 {
		reason += fmt.Sprintf(" + %g ms for being %g%% full", rounded(cost), rounded(s.load*100))
	}
	if s.reached > 1 {
		reason = fmt.Sprintf("worst of %d players: %s; mean score %g", s.reached, reason, rounded(s.mean()))
	}
	if s.unreached > 0 {
		reason = fmt.Sprintf("not reached by %d of %d players; %s", s.unreached, s.unreached+s.reached, reason)
	}
	if s.note != "" {
		reason += "; " + s.note
	}
	return reason
}

func rounded(n float64) float64 { return math.Round(n*100) / 100 }
