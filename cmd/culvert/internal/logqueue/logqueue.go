// Package logqueue stands between a server and its output, so that a reader who is slow or gone never holds it up.
package logqueue

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
)

// MaxBytes may wait behind a write of as many. It holds a line for each connection of a full relay.
const MaxBytes = 4 << 20

// Queue is a writer of whole lines that never blocks or fails. It is safe for concurrent use.
type Queue struct {
	// Overflowed counts the lines that found the queue full, and Failed those that the output refused.
	Overflowed, Failed atomic.Uint64

	out  io.Writer
	wake chan struct{}
	done chan struct{}

	mu      sync.Mutex
	waiting []byte
	closed  bool

	// These belong to run.
	reported uint64
	midLine  bool
}

// New starts a queue. Follow it with [Queue.Close].
func New(out io.Writer) *Queue {
	q := &Queue{out: out, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go q.run()
	return q
}

// Write drops the newest lines when the queue is full, as the oldest are likelier to show how the trouble began.
func (q *Queue) Write(lines []byte) (int, error) {
	q.mu.Lock()
	if len(q.waiting)+len(lines) > MaxBytes {
		q.Overflowed.Add(countLines(lines))
	} else {
		q.waiting = append(q.waiting, lines...)
	}
	q.mu.Unlock()
	q.signal()
	return len(lines), nil
}

// Close waits until all is written or ctx ends. A write that is stuck cannot be cancelled, and ends with the process.
func (q *Queue) Close(ctx context.Context) {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.signal()
	select {
	case <-q.done:
	case <-ctx.Done():
	}
}

func (q *Queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *Queue) run() {
	defer close(q.done)
	for closed := false; !closed; {
		<-q.wake
		var lines []byte
		q.mu.Lock()
		lines, q.waiting, closed = q.waiting, nil, q.closed
		dropped := q.Overflowed.Load() + q.Failed.Load()
		q.mu.Unlock()

		if lost := q.write(lines); len(lost) > 0 {
			q.Failed.Add(countLines(lost))
		} else if dropped > q.reported && len(q.write(dropNotice(dropped-q.reported))) == 0 {
			q.reported = dropped
		}
	}
}

// write returns what the output did not take.
func (q *Queue) write(lines []byte) []byte {
	if len(lines) == 0 {
		return nil
	}
	if q.midLine { // a disk filled partway through a line
		if _, err := io.WriteString(q.out, "\n"); err != nil {
			return lines
		}
	}
	n, _ := q.out.Write(lines) // a short count says the same, and there is nowhere to log why
	n = max(n, 0)
	q.midLine = n > 0 && n < len(lines) && lines[n-1] != '\n'
	return lines[n:]
}

func dropNotice(count uint64) []byte {
	var line bytes.Buffer
	slog.New(slog.NewTextHandler(&line, nil)).Warn("log lines were dropped, as the output did not take them", "lines", count)
	return line.Bytes()
}

func countLines(text []byte) uint64 { return uint64(max(bytes.Count(text, []byte("\n")), 1)) }
