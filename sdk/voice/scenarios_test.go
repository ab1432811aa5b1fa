package voice

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// The file says what its steps mean.
func TestScenarios(t *testing.T) {
	text, err := os.ReadFile("../scenarios/voice/buffer.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, scenario := range strings.Split(string(text), "\n= ")[1:] {
		name, steps, _ := strings.Cut(scenario, "\n")
		t.Run(strings.TrimSpace(name), func(t *testing.T) {
			var arrivals []arrival
			for line := range strings.Lines(steps) {
				if words := strings.Fields(line); len(words) > 0 {
					arrivals = step(t, arrivals, words[0], words[1:])
				}
			}
		})
	}
}

func step(t *testing.T, arrivals []arrival, verb string, args []string) []arrival {
	number := func(i int) int64 {
		n, err := strconv.ParseInt(args[i], 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	within := func(a arrival) bool { return a.spoken >= number(0)*millisecond && a.spoken <= number(1)*millisecond }
	change := func(edit func(*arrival)) {
		for i := range arrivals {
			if within(arrivals[i]) {
				edit(&arrivals[i])
			}
		}
	}
	switch verb {
	case "speak":
		for i := range number(1) {
			spoken := number(0)*millisecond + i*frameLength
			frame := Frame{Timestamp: uint32(spoken), Start: i == 0, End: i == number(1)-1, Packet: speech(slices.Contains(args, "repair"))}
			arrivals = append(arrivals, arrival{frame, spoken, spoken + number(2)*millisecond})
		}
	case "lose":
		return slices.DeleteFunc(arrivals, within)
	case "repeat":
		return append(arrivals, slices.DeleteFunc(slices.Clone(arrivals), func(a arrival) bool { return !within(a) })...)
	case "delay":
		change(func(a *arrival) { a.at += number(2) * millisecond })
	case "stall":
		change(func(a *arrival) { a.at = number(2) * millisecond })
	case "shift":
		change(func(a *arrival) { a.Timestamp += uint32(number(2) * millisecond) })
	case "noise":
		seed := number(0)
		random := func(n int64) int64 { seed = seed * 48271 % (1<<31 - 1); return seed % n }
		for i := range arrivals {
			arrivals[i].at += random(number(1) * millisecond)
		}
		return slices.DeleteFunc(arrivals, func(arrival) bool { return random(100) < number(2) })
	case "plays", "counts":
		if got, want := outcome(arrivals)[verb], strings.Join(args, " "); got != want {
			t.Errorf("got  %s %s\nwant %s %s", verb, got, verb, want)
		}
	default:
		t.Fatalf("no step %q", verb)
	}
	return arrivals
}

func outcome(arrivals []arrival) map[string]string {
	var words []string
	var last Step
	end, run := int64(-1), 0
	stats := listen(slices.Clone(arrivals), func(now int64, step Step) {
		if now != end {
			words = append(words, fmt.Sprint("@", now/millisecond))
		}
		if run++; now == end && step.Action == last.Action {
			words = words[:len(words)-1]
		} else {
			run = 1
		}
		words = append(words, fmt.Sprintf("%s*%d", [...]string{"", "decode", "repair", "conceal", "skip"}[step.Action], run))
		last, end = step, now+int64(step.Play)
	})
	return map[string]string{
		"plays":  strings.Join(words, " "),
		"counts": fmt.Sprint(stats.Decoded, stats.Repaired, stats.Concealed, stats.Skipped, stats.Dropped, end),
	}
}
