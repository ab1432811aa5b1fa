package main

import (
	"testing"

	"github.com/culvert/culvert/internal/roomload"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk/room"
)

// BenchmarkStandardRoomLoad plays ten seconds in each round, with the relay on one core and the players on another.
func BenchmarkStandardRoomLoad(b *testing.B) {
	for _, delivery := range []pipe.Delivery{pipe.Unreliable, pipe.Reliable} {
		b.Run(delivery.String(), func(b *testing.B) {
			relay := withRooms.With("GOMAXPROCS=1").Start(b, "relay")
			relay.Stdout.Await(readyLine)
			relay.PinApart()
			load := roomload.Standard
			load.Delivery = delivery
			players, err := roomload.Connect(b.Context(), room.Config{Address: relay.Stdout.Field("Rooms"), Key: "my game"}, load)
			if err != nil {
				b.Fatal(err)
			}
			defer players.Close()

			for b.Loop() {
				before := relay.CPUTime()
				result, err := players.Play(b.Context(), 10*load.TicksPerSecond)
				if err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(float64((relay.CPUTime()-before).Microseconds())/float64(result.Delivered), "relay-µs/message")
				b.ReportMetric(float64(result.Due-result.Delivered), "lost")
				b.ReportMetric(result.P50.Seconds()*1000, "p50-ms")
				b.ReportMetric(result.P99.Seconds()*1000, "p99-ms")
			}
		})
	}
}
