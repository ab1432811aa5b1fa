package processtest

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestBenchCountsEveryLoad(t *testing.T) {
	t.Parallel()
	dev, shell := startDev(t)
	shell = shell.With("BLITZ_RELAY_CONNECTION_KEY="+dev.Stdout.Field("Connection key"), "CULVERT_ADDRESS="+dev.Stdout.Field("Rooms"),
		"CULVERT_DURATION=500ms", "CULVERT_WARM_UP=100ms", "CULVERT_DELIVERY=reliable")
	if runtime.GOOS == "linux" {
		shell = shell.With(fmt.Sprint("CULVERT_PID=", dev.ID()))
	}
	for load, due := range map[string]int64{
		"rooms --rooms=2 --clients=3 --rate=20":              2 * 6 * 10,
		"pipes --pipes=2 --members=4 --speakers=2 --rate=20": 2 * 6 * 10,
		"pipes --pipes=1 --speakers=0 --transport=websocket": 0,
		"tickets --rate=20 --members=3":                      10 * 3,
		"rooms --bulk":                                       -1, // as many as go
		"files":                                              -1,
	} {
		var got struct {
			Due, Delivered int64
			PerSecond      float64
			Server         struct{ ResidentBytes int64 }
		}
		output := shell.Run(t, strings.Fields("bench "+load+" --json")...).ExpectSuccess()
		if err := json.Unmarshal([]byte(output), &got); err != nil || due >= 0 && got.Due != due || got.Delivered != got.Due ||
			due != 0 && got.PerSecond == 0 || runtime.GOOS == "linux" && got.Server.ResidentBytes < 1<<20 {
			t.Errorf("%s: want %d due and delivered, got %s", load, due, output)
		}
	}

	// The relay drops what a client sends beyond 1 MiB a second.
	flood := shell.Run(t, strings.Fields("bench rooms --rooms=1 --clients=1 --rate=5000 --size=1000 --delivery=unreliable")...)
	flood.ExpectFailure("arrived")
	flood.Stdout.Await("Delivered:")
	shell.Run(t, "bench", "rooms", "--size=3").ExpectFailure("--size", "21")
	shell.With("BLITZ_RELAY_CONNECTION_KEY=wrong").Run(t, "bench", "rooms").ExpectFailure("key is wrong")
}

func TestBenchFailsWithTheCauseWhenNothingArrives(t *testing.T) {
	t.Parallel()
	dev, shell := startDev(t)
	shell = shell.With("CULVERT_WARM_UP=0s", "CULVERT_DURATION=300ms")
	shell.Run(t, "bench", "tickets", "--rate=5").ExpectSuccess()
	shell.With("CULVERT_API_KEY=wrong").Run(t, "bench", "tickets").ExpectFailure("unauthorized")
	dev.Stop()
}
