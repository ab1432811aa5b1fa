package room

import "sync/atomic"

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

type dropCounter [dropReasons]atomic.Uint64

func (d *dropCounter) add(reason dropReason) { d[reason].Add(1) }

// Drops counts discarded messages by reason.
func (g *Registry) Drops() map[string]uint64 {
	counts := make(map[string]uint64, dropReasons)
	for reason, name := range dropNames {
		counts[name] = g.drops[reason].Load()
	}
	return counts
}
