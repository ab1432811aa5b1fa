package reply

import (
	"slices"

	"github.com/culvert/culvert/broker/api"
)

// Match describes a match from its members.
func Match(name string, relay api.MatchRelay, members []api.MatchMember) api.Match {
	match := api.Match{Match: name, Relay: relay, Pipes: []string{}, Members: append([]api.MatchMember{}, members...)}
	for _, member := range members {
		match.Pipes = append(match.Pipes, member.Pipe)
	}
	slices.Sort(match.Pipes)
	match.Pipes = slices.Compact(match.Pipes)
	return match
}
