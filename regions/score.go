package regions

import (
	"cmp"
	"fmt"
	"math"
	"slices"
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
	// badScoreMs is where players begin to notice delay. It affects only the wording of a reason.
	badScoreMs = 150
	// maxRTTMs is beyond any path that a game could use.
	maxRTTMs = 10_000
	// unreachedCostMs is above any score. JSON has no infinity.
	unreachedCostMs = 100_000
)

// standing is how one region serves a party.
type standing struct {
	id    string
	load  float64
	party int
	paths []api.Measurement // of the players who reached it, best first

	// These leave out the players whom the region serves worst, in a party that is large enough.
	counted     int // how many of the paths count
	missing     int // the players who count, and did not reach it
	worst, mean float64

	note string // why its place is not its score's
}

func score(regions []api.Region, players []api.Measurements) []standing {
	var standings []standing
	index := map[string]int{}
	for _, region := range regions {
		if _, repeated := index[fold(region.ID)]; repeated || region.ID == "" || region.Load >= 1 {
			continue
		}
		index[fold(region.ID)] = len(standings)
		standings = append(standings, standing{id: region.ID, load: region.Load, party: len(players)})
	}
	measured := 0                           // the players who reached any region
	reached := make([]bool, len(standings)) // one player has one say in each region
	for _, player := range players {
		clear(reached)
		for _, path := range player.Regions {
			if i, known := index[fold(path.ID)]; known && usable(path) && !reached[i] {
				reached[i] = true
				standings[i].paths = append(standings[i].paths, path)
			}
		}
		if slices.Contains(reached, true) {
			measured++
		}
	}
	// Players who reached nothing weigh on every region alike, so they must not use up the tenth. Most of the others
	// always count.
	outliers := min(len(players)/10, (measured-1)/2)
	for i := range standings {
		standings[i].summarise(measured, outliers)
	}
	return standings
}

func fold(id string) string { return strings.ToLower(id) }

// usable is written so that NaN fails it.
func usable(path api.Measurement) bool {
	return path.RTTMs >= 0 && path.RTTMs <= maxRTTMs && path.Loss >= 0 && path.Loss < 1
}

// summarise scores the region without its worst players, of whom those who did not reach it are the very worst.
func (s *standing) summarise(measured, outliers int) {
	slices.SortStableFunc(s.paths, func(a, b api.Measurement) int { return cmp.Compare(s.cost(a), s.cost(b)) })
	s.counted = min(len(s.paths), measured-outliers)
	s.missing = s.party - outliers - s.counted
	total := 0.0
	for _, path := range s.paths[:s.counted] {
		s.worst = s.cost(path)
		total += s.worst
	}
	s.mean = total / float64(max(s.counted, 1))
}

func (s *standing) cost(path api.Measurement) float64 {
	return path.RTTMs + path.Loss*lossCostMs + s.loadCost()
}

func (s *standing) loadCost() float64 {
	if s.load > crowdedLoad {
		return fullCostMs * (s.load - crowdedLoad) / (1 - crowdedLoad)
	}
	return 0
}

func (s *standing) unreached() int { return s.party - len(s.paths) }

func (s *standing) badlyServed() int {
	n := s.unreached()
	for _, path := range s.paths {
		if s.cost(path) > badScoreMs {
			n++
		}
	}
	return n
}

func (s *standing) entry() api.RankedRegion {
	return api.RankedRegion{
		Region: s.id, Score: rounded(s.worst + float64(s.missing)*unreachedCostMs), Unreached: s.unreached(),
		Reason: s.reason(),
	}
}

func (s *standing) reason() string {
	if s.counted == 0 {
		return "not reached: no answer, or no usable measurement"
	}
	path := s.paths[s.counted-1]
	reason := fmt.Sprintf("%g ms round trip", rounded(path.RTTMs))
	if path.Loss > 0 {
		reason += fmt.Sprintf(" + %g ms for %g%% loss", rounded(path.Loss*lossCostMs), rounded(path.Loss*100))
	}
	if cost := s.loadCost(); cost > 0 {
		reason += fmt.Sprintf(" + %g ms for being %g%% full", rounded(cost), rounded(s.load*100))
	}
	if s.counted+s.missing < s.party {
		reason = fmt.Sprintf("worst of the best %d players: %s; mean score %g", s.counted, reason, rounded(s.mean))
	} else if s.counted > 1 {
		reason = fmt.Sprintf("worst of %d players: %s; mean score %g", s.counted, reason, rounded(s.mean))
	}
	if s.unreached() > 0 {
		reason = fmt.Sprintf("not reached by %d of %d players; %s", s.unreached(), s.party, reason)
	}
	if bad := s.badlyServed(); bad > 0 && s.party > 1 {
		reason += fmt.Sprintf("; %d of %d players badly served (not reached, or over %d ms)", bad, s.party, badScoreMs)
	}
	if s.note != "" {
		reason += "; " + s.note
	}
	return reason
}

func rounded(n float64) float64 { return math.Round(n*100) / 100 }
