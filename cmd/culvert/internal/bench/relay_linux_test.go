package bench

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
)

// BenchmarkRelay gives the figures for pipes in docs/performance.md. The server runs on core 0, so pin this to another,
// which the broker shares.
func BenchmarkRelay(b *testing.B) {
	if err := e2e.Build(b.TempDir()); err != nil {
		b.Fatal(err)
	}
	certificate := newCertificate(b)
	quic, webSocket := []transport.Transport{transport.QUIC{}}, []transport.Transport{transport.WebSocket{}}
	paths := map[string]sdk.Config{
		"default": {}, "quic+sealed": {Transports: quic},
		"quic": {Transports: quic, NoSealedDatagrams: true}, "websocket": {Transports: webSocket, NoSealedDatagrams: true},
	}
	all := slices.Sorted(maps.Keys(paths))
	for _, test := range []struct {
		name                     string
		pipes, members, speakers int
		warmUp, duration         time.Duration
		paths                    []string
	}{
		{"voice-100", 10, 10, 3, 2 * time.Second, 5 * time.Second, all},
		{"voice-50", 5, 10, 3, 2 * time.Second, 5 * time.Second, []string{"default"}},
		{"voice-500", 50, 10, 3, 2 * time.Second, 5 * time.Second, []string{"default"}},
		{"idle-2000", 200, 10, 0, 10 * time.Second, 15 * time.Second, all},
		{"join-1000", 1, 1000, 0, 0, time.Second, all},
	} {
		load := Pipes{Pipes: test.pipes, Members: test.members, Speakers: test.speakers, Rate: 50, Size: 100, Delivery: pipe.Unreliable}
		for _, path := range test.paths {
			b.Run(test.name+"/"+path, func(b *testing.B) {
				load.Player = paths[path]
				server := startRelayFor(b, certificate, &load)
				r, err := NewRun(Options{WarmUp: test.warmUp, Duration: test.duration, PID: server.ID()}, "message")
				if err != nil {
					b.Fatal(err)
				}
				report, err := load.Run(b.Context(), r)
				if err != nil || report.Wrong > 0 {
					b.Fatalf("%v, and %d were wrong", err, report.Wrong)
				}
				for unit, value := range map[string]float64{
					"ns/op": 0, "µs/frame": report.Server.CPUMicros, "%core": 100 * report.Server.Cores,
					"p50-ms": report.P50Ms, "p99-ms": report.P99Ms, "%delivered": 100 * report.DeliveredShare, "join-s": report.Server.JoinSeconds,
					"KB/player": float64(report.Server.BytesPerPlayer) / 1000, "%generator": 100 * report.Generator.CPUShare, "sealed": float64(report.Sealed),
				} {
					b.ReportMetric(value, unit)
				}
			})
		}
	}
}

// startRelayFor points the load at a new relay.
func startRelayFor(b *testing.B, c certificate, load *Pipes) *e2e.Process {
	f := startFleet(b, c)
	load.Game, load.Player.RootCAs = f.game, c.roots
	return f.startRelay("--capacity=10000")
}
