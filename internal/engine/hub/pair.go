package hub

import (
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// MaxDirectMembers bounds [Config.DirectMembers], since pairs grow as its square.
const MaxDirectMembers = 16

// Signals and Pairs are control frames, so a member may cause another only this many.
const (
	signalBurst    = 32
	signalInterval = 250 * time.Millisecond
	// Each start of a pair costs a signal, so starts are well under that rate.
	startBurst    = 8
	startInterval = time.Second
)

// pairing is one member's side of a pair that may have a direct path.
type pairing struct {
	active          bool
	signals, starts *rate.Limiter
}

// randomID tells players nothing of the relay's other connections.
func randomID() uint64 { return 1 + rand.Uint64N(1<<53-1) }

// mayGoDirect keeps on the relay those for whom it chooses what they hear.
func (m *member) mayGoDirect() bool {
	return !m.gone && m.hearing == pipe.HearAll && m.Loudest == 0 && m.allowed.Direct && m.conn.capabilities&frame.CanGoDirect != 0
}

// pairUp follows a change in the pipe's size, or in what its members allow. The pipe must be locked.
func (p *pipeState) pairUp(now time.Time) {
	if p.visible > p.directMembers+1 {
		return // every pair ended when the pipe passed the limit
	}
	for i, a := range p.members[:p.visible] {
		for _, b := range p.members[:i] {
			allowed := p.visible <= p.directMembers && a.mayGoDirect() && b.mayGoDirect() &&
				!a.blocked[b.Player] && !b.blocked[a.Player]
			switch {
			case allowed == a.isPairedWith(b):
			case allowed && !a.pairing(b).starts.AllowN(now, 1):
				p.pairsPutOff.Store(true)
			default:
				a.setPaired(b, allowed)
				b.setPaired(a, allowed)
			}
		}
	}
}

// retryPairs starts the pairs that were switched on and off too often to start at once.
func (p *pipeState) retryPairs(now time.Time) {
	if p.pairsPutOff.Load() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pairsPutOff.Store(false)
		p.pairUp(now)
	}
}

func (m *member) isPairedWith(other *member) bool {
	return m.pairs[other] != nil && m.pairs[other].active
}

func (m *member) pairing(other *member) *pairing {
	if m.pairs == nil {
		m.pairs = map[*member]*pairing{}
	}
	if m.pairs[other] == nil {
		m.pairs[other] = &pairing{
			signals: rate.NewLimiter(rate.Every(signalInterval), signalBurst),
			starts:  rate.NewLimiter(rate.Every(startInterval), startBurst),
		}
	}
	return m.pairs[other]
}

func (m *member) setPaired(other *member, active bool) {
	m.pairing(other).active = active
	outbox.Control(m.conn.box, frame.Pair{
		Channel: m.channel, Member: other.number, Active: active, Leaving: other.gone,
		Leads: m.conn.serial < other.conn.serial, Peer: other.conn.peerID, PeerChannel: other.channel,
	})
}

// unpair tells the others at once. MemberLeft waits behind the member's backlog, and a kick must not.
func (m *member) unpair() {
	for other := range m.pairs {
		if other.isPairedWith(m) {
			other.setPaired(m, false)
		}
		delete(other.pairs, m)
	}
	m.pairs = nil
}

func (c *Conn) handleSignal(now time.Time, body []byte) error {
	signal, err := frame.ParseSignal(body)
	if err != nil {
		return err
	}
	if m := c.member(signal.Channel); m != nil {
		m.pipe.forwardSignal(now, m, signal)
	}
	return nil
}

// forwardSignal is the only way for an address to pass from one member to another.
func (p *pipeState) forwardSignal(now time.Time, from *member, signal frame.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch i, found := p.find(signal.Member); {
	case !found || !from.isPairedWith(p.members[i]):
		from.conn.box.Drops.Add(drop.NotPermitted)
	case !from.pairing(p.members[i]).signals.AllowN(now, 1):
		from.conn.box.Drops.Add(drop.OverRate)
	default:
		to := p.members[i]
		outbox.Control(to.conn.box, frame.Signal{Channel: to.channel, Member: from.number, Payload: signal.Payload})
	}
}
