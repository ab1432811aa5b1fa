package processtest

import (
	"encoding/binary"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
)

const voiceInterval = 20 * time.Millisecond

// party is the players of one match, who all talk without a break until the test ends. They have no way to ask the
// game for a ticket, so each rejoin rests on a renewal.
type party struct {
	t       *testing.T
	start   time.Time
	players []string

	mu         sync.Mutex
	last       map[earshot]voiceFrame
	longestGap time.Duration
	rejoined   map[string]bool
	upsets     []string
}

type earshot struct{ from, to string }

// voiceFrame has its times since the party's start.
type voiceFrame struct{ sent, heard time.Duration }

// startParty returns once four players hear each other, with the id of their relay.
func (f *fleet) startParty(match string) (p *party, relay string) {
	f.t.Helper()
	p = &party{t: f.t, start: time.Now(), last: map[earshot]voiceFrame{}, rejoined: map[string]bool{}}
	for _, player := range []string{"alice", "bob", "carol", "dave"} {
		ticket := f.ticket(match, player)
		p.join(ticket)
		relay = ticket.Relay.ID
	}
	p.awaitTalk()
	return p, relay
}

// join puts every other player on WebSocket.
func (p *party) join(ticket api.Ticket) {
	p.t.Helper()
	via := []transport.Transport{transport.QUIC{}, transport.WebSocket{}}[len(p.players)%2]
	client := sdk.NewClient(sdk.Config{Transports: []transport.Transport{via}})
	var running sync.WaitGroup
	p.t.Cleanup(func() {
		running.Wait()
		_ = client.Close() // its relay may have gone
	})
	voice, err := client.Join(p.t.Context(), ticket)
	if err != nil {
		p.t.Fatal(err)
	}
	p.players = append(p.players, ticket.Player)
	running.Go(func() { p.speak(voice) })
	running.Go(func() {
		for event := range voice.Events(p.t.Context()) {
			p.note(ticket.Player, event)
		}
	})
}

func (p *party) speak(voice *sdk.Pipe) {
	for tick := time.Tick(voiceInterval); p.t.Context().Err() == nil; <-tick {
		frame := binary.BigEndian.AppendUint64(nil, uint64(time.Since(p.start)))
		if err := voice.Broadcast(frame, pipe.Unreliable); err != nil {
			p.t.Errorf("%s cannot speak: %v", voice.Self().Player, err)
			return
		}
	}
}

func (p *party) note(player string, event sdk.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch event.Kind {
	case sdk.EventMessage:
		path, now := earshot{event.From, player}, time.Since(p.start)
		if before, heard := p.last[path]; heard {
			p.longestGap = max(p.longestGap, now-before.heard)
		}
		p.last[path] = voiceFrame{sent: time.Duration(binary.BigEndian.Uint64(event.Data)), heard: now}
	case sdk.EventRejoined:
		p.rejoined[player] = true
	case sdk.EventReconnecting, sdk.EventClosed:
		p.upsets = append(p.upsets, fmt.Sprintf("%s: %v: %v", player, event.Kind, event.Err))
	}
}

// awaitTalk waits until everyone has heard something that each of the others said after the call.
func (p *party) awaitTalk() {
	p.t.Helper()
	since := time.Since(p.start)
	eventually(p.t, func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, from := range p.players {
			for _, to := range p.players {
				if from != to && p.last[earshot{from, to}].sent < since {
					return fmt.Errorf("%s does not hear %s, after %q", to, from, p.upsets)
				}
			}
		}
		return nil
	})
}

// awaitMove waits until everyone has rejoined, and talks again.
func (p *party) awaitMove() {
	p.t.Helper()
	eventually(p.t, func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.rejoined) < len(p.players) {
			return fmt.Errorf("only %v have rejoined, after %q", p.rejoined, p.upsets)
		}
		return nil
	})
	p.awaitTalk()
}

// expectGapUnder bounds the longest time that any player has gone without hearing any other, and returns it.
func (p *party) expectGapUnder(limit time.Duration) time.Duration {
	p.t.Helper()
	p.awaitTalk() // a gap counts once it has ended
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.longestGap >= limit {
		p.t.Errorf("voice paused for %v, want under %v", p.longestGap, limit)
	}
	return p.longestGap.Round(time.Millisecond)
}

// expectUndisturbed returns the longest gap, which must be shorter than any outage that a test causes.
func (p *party) expectUndisturbed() time.Duration {
	p.t.Helper()
	gap := p.expectGapUnder(outageLength - time.Second)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.upsets) > 0 {
		p.t.Errorf("players lost their pipes: %q", p.upsets)
	}
	return gap
}
