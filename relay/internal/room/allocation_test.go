//go:build !race

package room

import (
	"testing"
	"time"

	"github.com/culvert/culvert/relay/blitz"
)

// sink is a link that only counts what it is sent.
type sink struct {
	*peer
	messages *int
}

func (s sink) Send(blitz.Channel, []byte, []byte) error {
	*s.messages++
	return nil
}

const standardClients = 8

// standardTick returns one tick of a room under the standard load: a broadcast, and a message from each client.
func standardTick(t testing.TB, mode blitz.Channel, delivered *int) func() {
	r := newRig(t)
	host, clients := r.ephemeral(standardClients)
	for _, p := range append(clients, host) {
		p.conn.link = sink{p, delivered}
	}
	payload := make([]byte, 128)
	down := encode(blitz.HostData{ClientID: blitz.AllClients, Channel: mode, Payload: payload})
	up := encode(blitz.ClientData{Channel: mode, Payload: payload})
	return func() {
		r.now = r.now.Add(time.Second / 30)
		host.conn.Handle(r.now, mode, down)
		for _, client := range clients {
			client.conn.Handle(r.now, mode, up)
		}
	}
}

func TestForwardingMakesNoAllocations(t *testing.T) {
	const ticks = 1000
	for _, mode := range []blitz.Channel{blitz.Reliable, blitz.Unreliable} {
		var delivered int
		allocations := testing.AllocsPerRun(ticks, standardTick(t, mode, &delivered))
		if want := (ticks + 1) * 2 * standardClients; allocations != 0 || delivered != want {
			t.Errorf("%v: %v allocations a tick, and %d of %d delivered", mode, allocations, delivered, want)
		}
	}
}

func BenchmarkForward(b *testing.B) {
	var delivered int
	tick := standardTick(b, blitz.Unreliable, &delivered)
	b.ReportAllocs()
	for b.Loop() {
		tick()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(delivered), "ns/delivery")
}
