package relay

import (
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/grant"
	"github.com/culvert/culvert/internal/heartbeat"
	"github.com/culvert/culvert/internal/token"
	"github.com/culvert/culvert/pipe"
)

// reporter is the relay as a [heartbeat.Node], which keeps those methods out of the public API.
type reporter struct{ relay *Relay }

func (r reporter) Describe() (api.Relay, int) { return r.relay.Info(), r.relay.Connections() }

func (r reporter) Changes() []heartbeat.Match {
	var matches []heartbeat.Match
	for _, state := range r.relay.hub.Changes() {
		matches = append(matches, heartbeat.NewMatch(state.Match, state.Members))
	}
	return matches
}

func (r reporter) Trust(keys token.KeySet, ahead time.Duration) { r.relay.verifier.Update(keys, ahead) }

func (r reporter) Moved(match grant.Match) {
	r.relay.log.Info("match moved away", "app", match.App, "match", match.Name)
	r.relay.hub.Evict(time.Now(), match, &pipe.Error{
		Reason: pipe.ErrMoved, Temporary: true, Message: "the match is on another relay now: renew the ticket",
	})
}
