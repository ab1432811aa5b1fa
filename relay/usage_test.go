package relay

import (
	"log/slog"
	"testing"

	"github.com/culvert/culvert/internal/driver"
	"github.com/culvert/culvert/internal/engine/hub"
)

// BenchmarkFlow is what a relay of 10,000 pays in each heartbeat to add up its connections.
func BenchmarkFlow(b *testing.B) {
	h := hub.New(hub.Config{})
	players := newConnections(h, nil, nil, slog.New(slog.DiscardHandler))
	for range 10_000 {
		players.countStart(driver.Accept(nil, h, driver.Scheduling{}), "quic")
	}
	for b.Loop() {
		players.flow()
	}
}
