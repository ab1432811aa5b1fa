package hub

import "slices"

// MatchCount is the length of [Hub.Matches].
func (h *Hub) MatchCount() (count int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.matches {
		if m.Members > 0 {
			count++
		}
	}
	return count
}

// MatchesOf returns, by player, up to most matches that each is in. It looks at every member once, so that joins
// need keep no index for it.
func (h *Hub) MatchesOf(players []string, most int) map[string][]MatchState {
	found := make(map[string][]MatchState, len(players))
	for _, player := range players {
		found[player] = nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.matches {
		isThis := func(other MatchState) bool { return other.Instance == m.Instance }
		for _, who := range m.roster() {
			if in, sought := found[who.Player]; sought && len(in) < most && !slices.ContainsFunc(in, isThis) {
				found[who.Player] = append(in, m.MatchState)
			}
		}
	}
	return found
}
