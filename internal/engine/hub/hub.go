// Package hub is the state of every pipe on one relay: who is a member, and who gets each message.
//
// It has no sockets, goroutines or clock. Frames and the time go into a [Conn], and frames come out of
// outboxes. Forwarding locks one pipe and then each recipient's outbox; the hub's own lock is only for joining
// and leaving. Locks are taken in this order: Hub, pipeState, then Conn or meter, then an outbox.
package hub

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/util/fifo"
	"github.com/culvert/culvert/pipe"
)

// Clients may rely on these, so no setting raises them.
const (
	// MaxMembers is the most members in one pipe.
	MaxMembers = 1024
	// MaxPipes is the most pipes on one connection.
	MaxPipes = 256
	// JoinTimeout is how long a connection may hold no pipe.
	JoinTimeout = 5 * time.Second

	// A receiver with a reliable backlog must drain MinDrainRate bytes a second over DrainPeriod. The period
	// outlasts a 3 s outage and the retransmission backoff that follows it.
	MinDrainRate = 4 << 10
	DrainPeriod  = 10 * time.Second
)

// Config is what a hub needs from its host.
type Config struct {
	// Verify checks a token, but not whether it is spent. A refusal is a [*pipe.Error].
	Verify func(now time.Time, token string) (grant.Pass, error)
	// VerifySignature, if set, says why a join may not spend a token that is valid.
	VerifySignature func(grant.Pass, frame.Join) *pipe.Error
	// Void, if set, says why a grant no longer stands. It is called with the hub locked, so a host that voids
	// a grant and then calls Expel or Evict leaves no gap to join in.
	Void func(grant.Grant) *pipe.Error
	// DirectMembers is the size of the largest pipe whose members may have direct paths.
	DirectMembers int
	// Hold is how long a member may be away. The default is [DefaultHold].
	Hold time.Duration
	// LogActivity keeps a log of members for [Hub.Activity].
	LogActivity bool
	Limits      Limits
}

// Hub is safe for concurrent use.
type Hub struct {
	config      Config
	limits      Limits
	memory      queuedMemory
	bans        bans
	accepted    atomic.Uint64
	connections atomic.Int64
	hold        time.Duration
	nextExpiry  atomic.Pointer[time.Time] // when Expire may next have work, or nil

	mu       sync.Mutex
	matches  map[string]*match     // by instance; those with members, or with rules or lists to keep
	changes  map[string]MatchState // by instance
	spent    spentTokens
	dormant  fifo.Queue[dormant]
	away     fifo.Queue[absence]
	moves    fifo.Queue[*move]
	bySecret map[[sha256.Size]byte]*membership
	activity activityLog
}

type match struct {
	MatchState
	pipes     map[string]*pipeState
	tables    map[string]*table // by pipe
	account   *memory.Account   // its app's, set before it has a table
	stored    grant.Lists       // as the brokers have them
	offering  bool              // whether the store lacks some of those
	move      *move             // nil unless it is about to leave
	countedAt time.Time         // when its members' bytes were last logged
	keptUntil time.Time         // set while it is among the dormant
}

func (m *match) roster() (members []*member) {
	for _, p := range m.pipes {
		members = append(members, p.roster()...)
	}
	return members
}

// MatchState is what the hub holds of one match. Members counts each player once for each pipe.
type MatchState struct {
	grant.Match
	Members int
	Rules   grant.Rules
	// Roles says that it has had a role or a list, and Hearing is the digest of the brokers' lists.
	Roles   bool
	Hearing uint64
	// Lists are set only in a change that offers them to a store which lacks some.
	Lists grant.Lists
}

// New returns an empty hub.
func New(config Config) *Hub {
	return &Hub{
		config: config, limits: config.Limits.filled(), memory: queuedMemory{apps: map[string]*memory.Account{}},
		matches: map[string]*match{}, changes: map[string]MatchState{},
		hold: cmp.Or(config.Hold, DefaultHold), bySecret: map[[sha256.Size]byte]*membership{},
	}
}

// Connections counts those accepted and not yet closed.
func (h *Hub) Connections() int { return int(h.connections.Load()) }

// Matches lists every match that has members.
func (h *Hub) Matches() []MatchState {
	h.mu.Lock()
	defer h.mu.Unlock()
	states := make([]MatchState, 0, len(h.matches))
	for _, m := range h.matches {
		if m.Members > 0 {
			states = append(states, m.MatchState)
		}
	}
	return states
}

// Changes lists the matches that have changed since the last call. One with no members has emptied.
func (h *Hub) Changes() []MatchState {
	h.mu.Lock()
	defer h.mu.Unlock()
	changes := slices.Collect(maps.Values(h.changes))
	for i := range changes {
		if m := h.matches[changes[i].Instance]; m != nil && m.offering {
			changes[i].Lists, m.offering = m.stored, false
		}
	}
	h.changes = map[string]MatchState{}
	return changes
}

// Evict takes every pipe of a match from its members, unless the hub holds a later placement of it.
func (h *Hub) Evict(now time.Time, target grant.Match, cause *pipe.Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if m := h.match(target); m.Generation <= target.Generation {
		h.dissolve(now, m, cause)
	}
}

func (h *Hub) dissolve(now time.Time, m *match, cause *pipe.Error) {
	for _, p := range m.pipes {
		p.dissolve(now, cause)
	}
	clear(m.pipes)
	m.dropTables()
	m.stored, m.Hearing = nil, 0
	h.count(now, m, -m.Members)
}

// Expel takes their pipes from the members of a match whose grants are chosen. Like Evict, it counts as a change
// even if there are none.
func (h *Hub) Expel(now time.Time, target grant.Match, cause *pipe.Error, chosen func(grant.Grant) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.match(target)
	for _, who := range m.roster() {
		if chosen(who.Grant) {
			h.expel(now, who, cause)
		}
	}
	h.count(now, m, 0)
}

func (h *Hub) expel(now time.Time, who *member, cause *pipe.Error) {
	if h.removeLocked(now, who, cause.Reason) {
		who.tellEnded(cause)
	}
}

// match returns an empty match if the hub does not hold it.
func (h *Hub) match(target grant.Match) *match {
	if m := h.matches[target.Instance]; m != nil {
		return m
	}
	return &match{MatchState: MatchState{Match: target}, pipes: map[string]*pipeState{}, tables: map[string]*table{}}
}

// admit spends the token and adds its player. A refusal leaves the token as it was.
func (h *Hub) admit(now time.Time, c *Conn, join frame.Join, pass grant.Pass) *pipe.Error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !join.BySecret && !h.spent.usable(now, pass.TokenID, join.Nonce) {
		return pipe.ErrTokenSpent.Errorf("the token has been used: each works once, so ask for a new ticket")
	}
	if h.config.Void != nil {
		if refusal := h.config.Void(pass.Grant); refusal != nil {
			return refusal
		}
	}
	m := h.match(pass.Match)
	if refusal := cmp.Or(m.Rules.Refusal(pass.Grant), h.bans.refusal(now, pass.Grant)); refusal != nil {
		return refusal
	}
	h.apply(now, m, pass.Rules)
	m.account = h.memory.accountOf(m.App)
	m.place(now, pass.Match.Generation)
	p := m.pipes[pass.Pipe]
	if p == nil {
		p = &pipeState{directMembers: h.config.DirectMembers, table: m.tableOf(pass.Pipe), byPlayer: map[string]*member{}}
	}
	who := newMember(c, p, join, pass.Grant)
	who.allowed, who.hearing, who.joinedAt = m.Rules.Permissions(pass.Grant), m.Rules.Hearing(pass.Grant), now
	if refusal := who.mayHave(who.hearing); refusal != nil {
		return refusal
	}
	added, refusal := p.add(now, who, join, pass.Renewal, h.priorityOf(m, pass))
	if refusal != nil {
		return refusal
	}
	if !join.BySecret {
		h.spent.add(pass, join.Nonce)
	}
	m.pipes[pass.Pipe], m.tables[pass.Pipe] = p, p.table
	m.Roles, m.countedAt = m.Roles || pass.HasRole(), cmp.Or(m.countedAt, now)
	h.count(now, m, added)
	return nil
}

// remove takes a member out of its pipe, and reports whether it was still there.
func (h *Hub) remove(now time.Time, who *member, reason pipe.Reason) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.removeLocked(now, who, reason)
}

func (h *Hub) removeLocked(now time.Time, who *member, reason pipe.Reason) bool {
	removed, left := who.pipe.remove(now, who, reason)
	if !removed {
		return false
	}
	m := h.matches[who.Match.Instance]
	if left == 0 {
		m.closePipe(who.Pipe)
	}
	h.count(now, m, -1)
	return true
}

func (h *Hub) count(now time.Time, m *match, members int) {
	m.Members += members
	h.changes[m.Instance] = m.MatchState
	h.matches[m.Instance] = m
	if m.Members == 0 && m.Rules.IsZero() && len(m.tables) == 0 && len(m.stored) == 0 {
		delete(h.matches, m.Instance)
	} else if m.Members == 0 {
		h.keepRules(now, m)
	}
}
