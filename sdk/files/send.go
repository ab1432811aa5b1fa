package files

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/util/backoff"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

const (
	// maxConcurrent leaves a few of a connection's 64 streams to the game.
	maxConcurrent     = 56
	defaultResumeWait = 2 * time.Minute
	// maxRestarts gives up on a file that is still being written.
	maxRestarts = 3
)

var resumeBackoff = backoff.Exponential{First: 100 * time.Millisecond, Max: time.Second}

// SendOptions adjust [Send]. The zero value works.
type SendOptions struct {
	// Name is what the receiver calls the file. The default is the last element of its path.
	Name string
	// Metadata goes with the offer. It is at most [MaxMetadataSize] bytes.
	Metadata []byte
	// JoinWait is how long to wait for a receiver that is not in the pipe yet. The default is not to.
	JoinWait time.Duration
	// ResumeWait is how long to keep trying once a transfer has broken off. The default is 2 minutes.
	ResumeWait time.Duration
	// Progress is called as each receiver reports, about ten times a second. Calls do not overlap.
	Progress func(Progress)
}

// Result is how a file fared with one member.
type Result struct {
	Player string
	// Sent counts the file's bytes over every try. It is 0 if this player had delivered the file already.
	Sent int64
	// Err is nil once the member has checked the file and saved it.
	Err error
}

// Send sends a file to the players, in one upload for all who keep up, and returns a result for each, in their order. The error joins
// those of the results. It resumes by itself after an outage, waits its turn when the connection has no stream to
// spare, and takes none of the pipe's events. Ending ctx cancels it, and a later Send resumes from there.
func Send(ctx context.Context, p *sdk.Pipe, path string, players []string, options SendOptions) ([]Result, error) {
	options.Name = cmp.Or(options.Name, filepath.Base(path))
	options.ResumeWait = cmp.Or(options.ResumeWait, defaultResumeWait)
	s := &sender{SendOptions: options, pipe: p, source: source{path: path}, slots: make(chan struct{}, maxConcurrent)}
	s.gate.expected = map[string]bool{}
	results := make([]Result, len(players))
	var running sync.WaitGroup
	for i, player := range players {
		if slices.Index(players, player) == i {
			running.Go(func() {
				d := delivery{sender: s, player: player}
				err := d.run(ctx)
				results[i] = Result{Player: player, Sent: d.sent, Err: err}
			})
		}
	}
	running.Wait()
	var failures []error
	for i, player := range players {
		results[i] = results[slices.Index(players, player)] // a player listed twice gets the file once
		failures = append(failures, results[i].Err)
	}
	return results, errors.Join(failures...)
}

// sender is one call of Send.
type sender struct {
	SendOptions
	pipe       *sdk.Pipe
	source     source
	slots      chan struct{}
	gate       gate
	progressMu sync.Mutex
}

// delivery is the tries to get the file to one member.
type delivery struct {
	*sender
	player   string
	sent     int64
	answered bool // the member has replied to an offer
	restarts int
	// These describe the latest try.
	resumed, stored int64
}

func (d *delivery) run(ctx context.Context) error {
	if len(d.Name) > maxNameSize || len(d.Metadata) > MaxMetadataSize {
		return pipe.ErrTooLarge.Errorf("a name has at most %d bytes, and metadata %d", maxNameSize, MaxMetadataSize)
	}
	d.gate.expect(d.player)
	defer d.gate.arrive(d.player)
	var stuckSince time.Time
	for retry := 0; ; retry++ {
		answeredBefore := d.answered
		err := d.tryCurrentVersion(ctx)
		if stuckSince.IsZero() || d.stored > d.resumed || d.answered != answeredBefore {
			stuckSince, retry = time.Now(), 0
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case d.pipe.Err() != nil:
			return d.pipe.Err()
		case errors.Is(err, pipe.ErrLimitReached):
			stuckSince = time.Now()
		case errors.Is(err, ErrSourceChanged), errors.Is(err, ErrWrongHash):
			if d.restarts++; d.restarts > maxRestarts || errors.Is(err, errSameAgain) {
				return err
			}
		case !isOutage(err), time.Since(stuckSince) >= d.patience(err):
			return err
		}
		d.gate.expect(d.player)
		if err := wait.Sleep(ctx, resumeBackoff.Jittered(retry)); err != nil {
			return err
		}
	}
}

func (d *delivery) patience(outage error) time.Duration {
	switch {
	case d.answered:
		return d.ResumeWait
	case errors.Is(outage, pipe.ErrNoSuchMember):
		return d.JoinWait
	case errors.Is(outage, errUnanswered):
		return 0
	}
	return d.ResumeWait
}

var errSameAgain = ErrWrongHash.Errorf("the receiver found the wrong SHA-256, though the file has not changed")

func (d *delivery) tryCurrentVersion(ctx context.Context) error {
	d.resumed, d.stored = 0, 0
	v, err := d.source.current(ctx, nil)
	if err != nil {
		return err
	}
	select {
	case d.slots <- struct{}{}:
		defer func() { <-d.slots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	err = d.try(ctx, v)
	// After a resumption the partial file may be at fault, and it is gone now. Otherwise only a change that kept the
	// file's size and time makes another try worthwhile.
	if errors.Is(err, ErrWrongHash) && d.resumed == 0 {
		if now, err := d.source.current(ctx, v); err == nil && now.sha256 == v.sha256 {
			return errSameAgain
		}
	}
	return err
}
