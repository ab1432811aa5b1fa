package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/culvert/culvert/cmd/culvert/internal/bench"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
)

// leastDelivered is the share below which a run's other figures mean little.
const leastDelivered = 0.999

func printReport(out io.Writer, r bench.Report, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(out).Encode(r)
	}
	var text string
	add := func(shown bool, label, format string, args ...any) {
		if shown {
			text += row(label, fmt.Sprintf(format, args...))
		}
	}
	add(r.Players > 0, "Players", "%d, joining in %.2f ms each (median)", r.Players, r.JoinMs)
	add(r.Due > 0, "Delivered", "%d of %d %ss (%.3f%%), %.0f a second", r.Delivered, r.Due, r.Unit, 100*r.DeliveredShare, r.PerSecond)
	add(r.Wrong > 0, "Wrong", "%d came damaged, twice, or to the wrong member", r.Wrong)
	add(r.Failure != "", "First failure", "%s", terminal.Printable(r.Failure))
	add(r.P99Ms > 0, "Delay", "p50 %.2f ms, p99 %.2f ms", r.P50Ms, r.P99Ms)
	if s := r.Server; s != nil {
		add(s.CPUMicros > 0, "Server CPU", "%.1f%% of a core, %.1f µs for each %s", 100*s.Cores, s.CPUMicros, r.Unit)
		add(s.CPUMicros == 0, "Server CPU", "%.2f%% of a core", 100*s.Cores)
		add(r.Players > 0, "Server memory", "%v, which grew by %v for each player", terminal.Size(s.ResidentBytes), terminal.Size(s.BytesPerPlayer))
		add(r.Players == 0, "Server memory", "%v", terminal.Size(s.ResidentBytes))
	}
	add(true, "Generator", "%.0f%% of its CPU, and at p99 %.1f ms behind its schedule", 100*r.Generator.CPUShare, r.Generator.LateP99Ms)
	if r.Generator.Bottleneck {
		text += "The generator was the bottleneck, so the server may do better than this: give it more cores, or run several.\n"
	}
	_, err := io.WriteString(out, text)
	return err
}

func judge(r bench.Report) error {
	switch {
	case r.Wrong > 0:
		return fmt.Errorf("%d came damaged, twice, or to the wrong member", r.Wrong)
	case r.Failure != "" && r.Delivered == 0:
		return errors.New(r.Failure)
	case r.DeliveredShare < leastDelivered:
		return fmt.Errorf("only %.2f%% arrived: lower the load, or look at the server's drops", 100*r.DeliveredShare)
	}
	return nil
}
