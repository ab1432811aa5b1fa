package csharptest

import (
	"strconv"
	"testing"
)

// BenchmarkGameLoop has a player send one voice and hear eight for 10 s, through a pinned server.
func BenchmarkGameLoop(b *testing.B) {
	for _, p := range platforms {
		b.Run(p.program, func(b *testing.B) {
			p.need(b)
			_, shell := startPinned(b)
			platforms[0].startTest(b, shell, "Benchmarks.Speak").Stdout.Await("speaking")
			listener := p.startTest(b, shell.With("MONO_GC_PARAMS=nursery-size=64k"), "Benchmarks.Listen")
			listener.ExpectSuccess()
			for label, unit := range map[string]string{
				"Bytes per frame": "B/frame", "Heard per frame": "heard/frame", "HMAC bytes per datagram": "B/hmac",
				"Datagrams per frame": "datagrams/frame", "Poll p50 us": "poll-p50-µs", "Poll p99 us": "poll-p99-µs",
			} {
				value, err := strconv.ParseFloat(listener.Stdout.Field(label), 64)
				if err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(value, unit)
			}
		})
	}
}
