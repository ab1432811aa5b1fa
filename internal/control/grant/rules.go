package grant

import (
	"cmp"
	"slices"
	"time"

	"github.com/culvert/culvert/pipe"
)

const (
	// MaxRules bounds the kicks and mutes of one match.
	MaxRules = 2000
	// kickLifetime outlasts the renewal of every grant that a kick voids.
	kickLifetime = 26 * time.Hour
)

// Effect is what a [Rule] is about.
type Effect string

// The effects.
const (
	Kick    Effect = "kick"
	Send    Effect = "send"
	Receive Effect = "receive"
	Hear    Effect = "hear"
)

// Rule is a game server's word on one player.
type Rule struct {
	Player string `json:"player"`
	// Pipe is empty for all of the player's pipes.
	Pipe   string `json:"pipe,omitempty"`
	Effect Effect `json:"effect"`
	// Without Allow, all grants lose the permission, later ones too. With it, earlier mutes are lifted, and a rule
	// that names a pipe also gives the permission to the grants made so far.
	Allow bool `json:"allow,omitempty"`
	// Hearing is what a [Hear] rule gives the grants made so far in its pipe. A later ticket has its own.
	Hearing pipe.Hearing `json:"hearing,omitempty"`
	// At is from the same series as grant ids, so it tells earlier grants from later ones.
	At uint64 `json:"at"`
	// Message is the game's own reason for a kick. An older process drops it, and any copy that has it restores it.
	Message string `json:"message,omitempty"`
}

// Rules are the kicks, mutes and end of one match instance. Copies can be merged in any order with the same
// result, so the store and a relay can each repair the other. A value is never changed in place.
type Rules struct {
	Ended bool `json:"ended,omitempty"`
	// Message is the game's own reason for the end.
	Message string `json:"message,omitempty"`
	// List is sorted by subject, and holds the latest rule on each.
	List []Rule `json:"list,omitempty"`
}

func compareSubjects(a, b Rule) int {
	return cmp.Or(cmp.Compare(a.Player, b.Player), cmp.Compare(a.Pipe, b.Pipe), cmp.Compare(a.Effect, b.Effect))
}

// IsZero reports whether there are none.
func (r Rules) IsZero() bool { return !r.Ended && len(r.List) == 0 }

// ChangeHearing reports whether any is a [Hear] rule.
func (r Rules) ChangeHearing() bool {
	return slices.ContainsFunc(r.List, func(rule Rule) bool { return rule.Effect == Hear })
}

// Equal reports whether two copies agree.
func (r Rules) Equal(other Rules) bool {
	return r.Ended == other.Ended && r.Message == other.Message && slices.Equal(r.List, other.List)
}

// Merge returns what both copies know together.
func (r Rules) Merge(other Rules) Rules {
	if r.Ended || other.Ended {
		return Rules{Ended: true, Message: max(r.Message, other.Message)}
	}
	if len(other.List) == 0 {
		return r
	}
	list := slices.Concat(r.List, other.List)
	slices.SortFunc(list, func(a, b Rule) int {
		return cmp.Or(compareSubjects(a, b), cmp.Compare(b.At, a.At), cmp.Compare(b.Message, a.Message))
	})
	return Rules{List: slices.CompactFunc(list, func(a, b Rule) bool { return compareSubjects(a, b) == 0 })}
}

// Pruned leaves out the kicks whose grants have all run out.
func (r Rules) Pruned(now time.Time) Rules {
	old := func(rule Rule) bool {
		return rule.Effect == Kick && int64(rule.At) < now.Add(-kickLifetime).UnixMicro()
	}
	if slices.ContainsFunc(r.List, old) {
		r.List = slices.DeleteFunc(slices.Clone(r.List), old)
	}
	return r
}

// Latest is the highest At.
func (r Rules) Latest() (at uint64) {
	for _, rule := range r.List {
		at = max(at, rule.At)
	}
	return at
}

// On returns the rules that concern a grant's player and pipe.
func (r Rules) On(g Grant) Rules {
	on := Rules{Ended: r.Ended, Message: r.Message}
	for _, name := range []string{"", g.Pipe} {
		i, _ := slices.BinarySearchFunc(r.List, Rule{Player: g.Player, Pipe: name}, compareSubjects)
		for ; i < len(r.List) && r.List[i].Player == g.Player && r.List[i].Pipe == name; i++ {
			on.List = append(on.List, r.List[i])
		}
	}
	return on
}

// latestOn returns the rule on all of a player's pipes, and the one on the grant's pipe. Either may be zero.
func (r Rules) latestOn(g Grant, effect Effect) (onAll, onPipe Rule) {
	for _, rule := range r.On(g).List {
		if rule.Effect == effect && rule.Pipe == "" {
			onAll = rule
		} else if rule.Effect == effect {
			onPipe = rule
		}
	}
	return onAll, onPipe
}

// Refusal says why a grant is void, or is nil if it stands.
func (r Rules) Refusal(g Grant) *pipe.Error {
	onAll, onPipe := r.latestOn(g, Kick)
	switch kickedAt := max(onAll.At, onPipe.At); {
	case r.Ended:
		return pipe.ErrMatchEnded.Errorf("%s", cmp.Or(r.Message, "the game server has ended the match"))
	case kickedAt != 0 && g.ID <= kickedAt:
		return pipe.ErrKicked.Errorf("%s", cmp.Or(r.MessageFor(g), "the game server has removed this player: only a new ticket gets it back in"))
	}
	return nil
}

// MessageFor is the game's own reason for a [Rules.Refusal], if it gave one.
func (r Rules) MessageFor(g Grant) string {
	switch onAll, onPipe := r.latestOn(g, Kick); {
	case r.Ended:
		return r.Message
	case onAll.At > onPipe.At:
		return onAll.Message
	default:
		return onPipe.Message
	}
}

// Weight is the number of rules, with long messages counted as more.
func (r Rules) Weight() int {
	const bytesPerRule = 100
	weight := len(r.List)
	for _, rule := range r.List {
		weight += len(rule.Message) / bytesPerRule
	}
	return weight
}

// Permissions are a grant's own, as the rules override them.
func (r Rules) Permissions(g Grant) pipe.Permissions {
	permissions := g.Permissions
	permissions.Send = r.allows(g, Send, permissions.Send)
	permissions.Receive = r.allows(g, Receive, permissions.Receive)
	if g.Hidden {
		permissions.Send, permissions.Direct = false, false
	}
	return permissions
}

// Hearing is a grant's own, as the rules override it.
func (r Rules) Hearing(g Grant) pipe.Hearing {
	if _, onPipe := r.latestOn(g, Hear); onPipe.At != 0 && g.ID <= onPipe.At {
		return onPipe.Hearing.OrAll()
	}
	return g.Hearing.OrAll()
}

// allows lets only a rule that names the pipe give more than the ticket did.
func (r Rules) allows(g Grant, effect Effect, onTicket bool) bool {
	onAll, onPipe := r.latestOn(g, effect)
	muted := onAll.At > onPipe.At && !onAll.Allow || onPipe.At > onAll.At && !onPipe.Allow
	return !muted && (onTicket || onPipe.Allow && g.ID <= onPipe.At)
}

// Rise returns the successor of a generation, grant id or rule. It follows the clock so that it rises across a
// lost store too, in microseconds so that JavaScript and Lua hold it exactly (below 2^53 until the year 2255).
func Rise(now time.Time, last uint64) uint64 { return max(last+1, uint64(max(now.UnixMicro(), 0))) }

// With returns the rules with new ones made at a given point, unless that passes [MaxRules].
func (r Rules) With(at uint64, rules ...Rule) (Rules, error) {
	added := Rules{List: slices.Clone(rules)}
	for i := range added.List {
		added.List[i].At = at
	}
	if added = r.Merge(added); len(added.List) > MaxRules {
		return r, pipe.ErrLimitReached.Errorf("a match holds at most %d kicks and mutes, counting changes of hearing: start a new match", MaxRules)
	}
	return added, nil
}
