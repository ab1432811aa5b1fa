package bench

import (
	"context"
	"errors"
	"io"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/sdk"
)

const fileChunk = 64 << 10

// Files is pairs of players, one of which sends the other an endless file, as fast as it goes. It is checked as it
// comes and touches no disk.
type Files struct {
	Deployment
	Transfers int
}

// Run sends for the time allowed.
func (l Files) Run(ctx context.Context, r *Run) (Report, error) {
	p, err := l.gather(ctx, r, l.Transfers, 2, false)
	defer p.close()
	if err != nil {
		return Report{}, err
	}
	streams := make([]Stream, l.Transfers)
	err = forEach(ctx, l.Transfers, func(ctx context.Context, n int) (err error) {
		streams[n], err = openStream(ctx, p.pipes[n][1], p.pipes[n][0])
		return err
	})
	if err != nil {
		return Report{}, err
	}
	return r.Pour(ctx, streams)
}

// Stream is the two ends of a flow of bytes. Closing the first ends the second.
type Stream struct {
	In  io.WriteCloser
	Out io.Reader
}

func openStream(ctx context.Context, from, to *sdk.Pipe) (s Stream, _ error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.In, err = from.OpenStream(ctx, to.Self().Player, "bench")
		return err
	})
	group.Go(func() error {
		for event := range to.Events(ctx) {
			if event.Kind == sdk.EventStream {
				s.Out = event.Stream
				return event.Stream.Accept()
			}
		}
		return errors.Join(ctx.Err(), to.Err())
	})
	err := group.Wait()
	return s, err
}

// Pour keeps every stream full for the time allowed.
func (r *Run) Pour(caller context.Context, streams []Stream) (Report, error) {
	flowing, ctx := errgroup.WithContext(caller)
	start := time.Now()
	for n, s := range streams {
		flowing.Go(func() error {
			speaker, chunk := Speaker{Group: n, Listeners: 1, Send: func(chunk []byte) error {
				_, err := s.In.Write(chunk)
				return err
			}}, make([]byte, fileChunk)
			for time.Since(start) < r.WarmUp+r.Duration && ctx.Err() == nil && r.tally.failure.Load() == nil {
				r.speak(&speaker, chunk, time.Since(start) >= r.WarmUp)
			}
			return s.In.Close()
		})
		flowing.Go(func() error {
			for ear, chunk := r.NewEar(n, fileChunk), make([]byte, fileChunk); ; ear.Hear(0, chunk) {
				if _, err := io.ReadFull(s.Out, chunk); errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
			}
		})
	}
	_ = wait.Sleep(ctx, r.WarmUp) // the flows report why it ended
	if err := r.measure(caller, flowing.Wait); err != nil {
		return Report{}, err
	}
	return r.finish().inMegabytes(fileChunk), nil
}

// inMegabytes restates a report of messages of one size. Their delay is only that of the queue kept full before them.
func (r Report) inMegabytes(size int) Report {
	each := float64(size) / 1e6
	if r.Delivered == 0 && r.Failure == "" {
		r.Failure = "nothing arrived: check that the relay is still running"
	}
	r.Unit, r.P50Ms, r.P99Ms, r.PerSecond = "megabyte", 0, 0, r.PerSecond*each
	r.Due, r.Delivered = int64(math.Ceil(float64(r.Due)*each)), int64(math.Ceil(float64(r.Delivered)*each))
	if r.Server != nil {
		r.Server.CPUMicros /= each
	}
	return r
}
