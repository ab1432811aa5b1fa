package main

import (
	"slices"
	"strings"
	"testing"
)

// FuzzBlitzSyntax checks that rewriting a command line changes only its punctuation, and the case of a switch.
func FuzzBlitzSyntax(f *testing.F) {
	for _, line := range []string{"--port:7770 --bind:::1 -p:1", "--disable-http False --disable-http:TRUE --disable-http"} {
		f.Add(line)
	}
	words := strings.NewReplacer(":", " ", "=", " ")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		joined := joinValues(args)
		before, after := words.Replace(line), words.Replace(strings.Join(joined, " "))
		if strings.Contains(line, "--disable-http") {
			before, after = strings.ToLower(before), strings.ToLower(after)
		}
		if before != after || !slices.Equal(joinValues(joined), joined) {
			t.Errorf("%q becomes %q, and then %q", args, joined, joinValues(joined))
		}
	})
}
