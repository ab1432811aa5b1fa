package main

import (
	"slices"
	"strings"
	"testing"
)

func messages(series string, numbers ...uint64) (records []record) {
	for _, n := range numbers {
		records = append(records, record{Kind: recordMessage, Session: "bob", From: "alice", Series: series, Number: n})
	}
	return records
}

func TestCheckerExcusesOnlyWhatWasReported(t *testing.T) {
	got := func(numbers ...uint64) []record { return messages("first", numbers...) }
	event := func(kind recordKind, session, from string) []record {
		return []record{{Kind: kind, Session: session, From: from}}
	}
	gap, turnover, farewell := event(recordGap, "bob", "alice"), event(recordTurnover, "bob", "alice"), event(recordFarewell, "bob", "alice")
	flushedAt3 := []record{{Kind: recordFlushed, Series: "first", Number: 3}}

	for name, test := range map[string]struct {
		records [][]record
		want    string
	}{
		"in order":                    {[][]record{got(1, 2, 3)}, ""},
		"lost":                        {[][]record{got(1, 3, 4)}, "lost"},
		"first lost":                  {[][]record{got(2)}, "lost"},
		"doubled":                     {[][]record{got(1, 2, 2, 3)}, "doubled"},
		"reordered":                   {[][]record{got(1, 3, 2, 4)}, "lost reordered"},
		"joined midway":               {[][]record{turnover, got(7, 8)}, ""},
		"lost in a gap":               {[][]record{got(1), gap, got(5, 6)}, ""},
		"lost after a gap":            {[][]record{got(1), gap, got(5, 7)}, "lost"},
		"doubled across a gap":        {[][]record{got(1, 2), gap, got(2)}, "doubled"},
		"reordered across a gap":      {[][]record{got(1), gap, got(3), gap, got(2)}, "reordered"},
		"lost in another's gap":       {[][]record{got(1), event(recordGap, "bob", "carol"), got(3)}, "lost"},
		"lost as another joins":       {[][]record{got(1), event(recordTurnover, "bob", "carol"), got(3)}, "lost"},
		"sender restarted":            {[][]record{got(1), turnover, messages("second", 1)}, ""},
		"sender restarted unreported": {[][]record{got(1), messages("second", 1)}, "unreported"},
		"whole to the end":            {[][]record{got(1, 2, 3), farewell, flushedAt3}, ""},
		"last lost":                   {[][]record{got(1, 2), farewell, flushedAt3}, "lost"},
		"last lost, sender first":     {[][]record{flushedAt3, got(1, 2), farewell}, "lost"},
		"last lost in a gap":          {[][]record{got(1, 2), gap, farewell, flushedAt3}, ""},
		"last lost with its sender":   {[][]record{got(1, 2), farewell}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := newChecker()
			var verdicts []string
			for _, r := range slices.Concat(test.records...) {
				if err := c.check(r); err != nil {
					verdict, _, _ := strings.Cut(err.Error(), ":")
					verdicts = append(verdicts, verdict)
				}
			}
			if found := strings.Join(verdicts, " "); found != test.want {
				t.Errorf("found %q, want %q", found, test.want)
			}
		})
	}
}
