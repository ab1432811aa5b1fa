package e2e

import (
	"errors"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

const maxOutput = 64 << 20

// Output records one stream of a process.
type Output struct {
	t      testing.TB
	exited <-chan struct{}
	grew   chan struct{}

	mu   sync.Mutex
	text strings.Builder
}

func newOutput(t testing.TB, exited <-chan struct{}) *Output {
	return &Output{t: t, exited: exited, grew: make(chan struct{}, 1)}
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.text.Len() > maxOutput {
		return 0, errors.New("too much output")
	}
	select {
	case o.grew <- struct{}{}:
	default:
	}
	return o.text.Write(p)
}

// String returns all that has been printed so far.
func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Await waits for text to be printed.
func (o *Output) Await(text string) {
	o.t.Helper()
	o.AwaitState(text, func(printed string) bool { return strings.Contains(printed, text) })
}

// Field waits for a line of the form "label: value", and returns the value.
func (o *Output) Field(label string) string {
	o.t.Helper()
	line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(label) + `: +(.*)\n`)
	o.AwaitState(label, line.MatchString)
	return line.FindStringSubmatch(o.String())[1]
}

// AwaitState waits until all that has been printed passes a check, which what describes.
func (o *Output) AwaitState(what string, found func(string) bool) {
	o.t.Helper()
	timeout := time.After(Patience)
	for !found(o.String()) {
		select {
		case <-o.grew:
		case <-o.exited:
			if !found(o.String()) {
				o.t.Fatalf("the process exited without printing %.200q", what)
			}
		case <-timeout:
			o.t.Fatalf("the process did not print %.200q", what)
		}
	}
}
