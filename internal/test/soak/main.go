// Soak runs rooms, pipes and files through a fleet of real processes on loopback, while it kills players and
// restarts servers. It fails on a lost, doubled or reordered message, a wrong file, a stall or a leak.
package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"
)

func main() {
	if role := os.Getenv(roleVariable); role != "" {
		if err := play(role); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	flags := flag.NewFlagSet("soak", flag.ExitOnError)
	duration := flags.Duration("duration", 20*time.Minute, "how long the load runs between the two measurements")
	seed := flags.Uint64("seed", rand.Uint64N(1e6), "chooses the faults and the pauses between them")
	_ = flags.Parse(os.Args[1:]) // it exits on an error
	if *duration < stallLimit || flags.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "soak takes no arguments, and needs a --duration of %v or more to notice a stall\n", stallLimit)
		os.Exit(2)
	}

	// The rigs for processes and Redis belong to a test, so the soak runs as one. It has none of a test's flags.
	testing.Init()
	_ = flag.CommandLine.Parse(nil)
	testing.Main(nil, []testing.InternalTest{{Name: "Soak", F: func(t *testing.T) { soak(t, *duration, *seed) }}}, nil, nil)
}
