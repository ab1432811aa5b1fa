package main

import "testing"

func TestGrowthOrIdlenessFails(t *testing.T) {
	before, allowance := measurement{holdings{1000, 20, 10}, map[string]int{"bytes": 5}}, holdings{heap: 100}
	for name, test := range map[string]struct {
		after          holdings
		work, problems int
	}{
		"within the allowance": {holdings{1100, 20, 10}, 6, 0},
		"heap":                 {holdings{1101, 20, 10}, 6, 1},
		"a goroutine":          {holdings{1000, 21, 10}, 6, 1},
		"a descriptor":         {holdings{1000, 20, 11}, 6, 1},
		"no load":              {holdings{1000, 20, 10}, 5, 1},
	} {
		after := measurement{test.after, map[string]int{"bytes": test.work}}
		if problems := judgeChange(before, after, allowance); len(problems) != test.problems {
			t.Errorf("%s: found %q, want %d problems", name, problems, test.problems)
		}
	}
}
