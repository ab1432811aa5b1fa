package main

import "fmt"

// holdings is what an idle server keeps.
type holdings struct{ heap, goroutines, descriptors int }

// A scrape counts its own goroutines, of which it has from one to one for each collector: 3 on a relay, 6 on a broker.
var (
	// A relay keeps spent tokens for up to 8 minutes, emptied matches for 10, and the last 512 addresses to leave
	// each room socket.
	relayAllowance = holdings{heap: 256 << 10, goroutines: 2}
	// A broker keeps a series for each route and status that it has answered.
	brokerAllowance = holdings{heap: 256 << 10, goroutines: 5}
)

// measurement is an idle server's holdings, and its counts of the work that it has done.
type measurement struct {
	holdings
	work map[string]int // by metric
}

func describeChange(before, after measurement) string {
	return fmt.Sprintf("heap goal %d -> %d KiB, goroutines %d -> %d, descriptors %d -> %d",
		before.heap>>10, after.heap>>10, before.goroutines, after.goroutines, before.descriptors, after.descriptors)
}

func judgeChange(before, after measurement, allowance holdings) (problems []string) {
	compare := func(what string, before, after, allowed int) {
		if after-before > allowed {
			problems = append(problems, fmt.Sprintf("leaked: it has %d more %s, and %d are allowed", after-before, what, allowed))
		}
	}
	compare("bytes of heap", before.heap, after.heap, allowance.heap)
	compare("goroutines", before.goroutines, after.goroutines, allowance.goroutines)
	compare("descriptors", before.descriptors, after.descriptors, allowance.descriptors)
	for metric, count := range after.work {
		if count <= before.work[metric] {
			problems = append(problems, fmt.Sprintf("carried no load, so it could not leak: %s did not rise", metric))
		}
	}
	return problems
}
