package room

import "maps"

// dropReason is why a message was discarded. The protocol has no way to tell its sender.
type dropReason uint8

const (
	dropMalformed     dropReason = iota
	dropUnknownType              // or one that only a relay sends
	dropWrongRole                // the sender's role may not send it
	dropWrongChannel             // the game channel is unknown, or not the mode that it came in
	dropUnknownTarget            // no such client, or no such offer
	dropNoHost
	dropBacklog
	dropOverRate
	dropUnsendable // too large for a packet, or the recipient has just gone
	dropReasons
)

var dropNames = [dropReasons]string{
	"malformed", "unknown_type", "wrong_role", "wrong_channel", "unknown_target", "no_host", "backlog", "over_rate",
	"unsendable",
}

func (dropReason) Names() []string { return dropNames[:] }

// Drops counts discarded messages by reason.
func (g *Registry) Drops() map[string]uint64 { return g.drops.ByName() }

// Closes counts the connections that have ended, by reason.
func (g *Registry) Closes() map[string]uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.closes)
}

// Traffic counts the bytes of Data messages. Each room keeps its own, so that forwarding shares no counter.
type Traffic struct{ In, Out uint64 }

func (t *Traffic) add(more Traffic) { t.In, t.Out = t.In+more.In, t.Out+more.Out }

// Traffic is that of every room there has been.
func (g *Registry) Traffic() Traffic {
	g.mu.Lock()
	defer g.mu.Unlock()
	total := g.ended
	for _, r := range g.rooms {
		r.locked(func() { total.add(r.traffic) })
	}
	return total
}
