// Package bench loads a deployment, and measures what arrives and what that costs.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"
)

// Options are those of every load.
type Options struct {
	// WarmUp is how long the load runs before Duration is measured.
	WarmUp, Duration time.Duration
	// PID, if not 0, is a process on this machine whose CPU and memory are measured.
	PID int
}

// Report is the outcome of a load. What does not apply is zero, and left out of its JSON.
type Report struct {
	// Unit is what is counted: a "message", a "ticket" or a "megabyte".
	Unit    string  `json:"unit"`
	Players int     `json:"players,omitempty"`
	JoinMs  float64 `json:"joinMs,omitempty"` // the median time to connect and join
	Seconds float64 `json:"seconds"`
	// Transport is what the players of pipes used, and Sealed how many of them had a sealed path at the end.
	Transport string `json:"transport,omitempty"`
	Sealed    int    `json:"sealed"`

	Due       int64 `json:"due"`
	Delivered int64 `json:"delivered"`
	// Wrong counts what came damaged, twice, or to a member that it was not for.
	Wrong          int64   `json:"wrong"`
	DeliveredShare float64 `json:"deliveredShare"`
	PerSecond      float64 `json:"perSecond"`
	P50Ms          float64 `json:"p50Ms,omitempty"`
	P99Ms          float64 `json:"p99Ms,omitempty"`
	// Failure is the first error of a send or a request.
	Failure string `json:"failure,omitempty"`

	Server    *Server   `json:"server,omitempty"`
	Generator Generator `json:"generator"`
}

// Server is what the load cost the process with [Options.PID].
type Server struct {
	Cores float64 `json:"cores"`
	// CPUMicros is for each unit delivered.
	CPUMicros     float64 `json:"cpuMicros,omitempty"`
	ResidentBytes int64   `json:"residentBytes"`
	// JoinSeconds is the CPU that it used from before the first join until after the last.
	JoinSeconds float64 `json:"joinSeconds,omitempty"`
	// BytesPerPlayer is how much that grew from before the first join.
	BytesPerPlayer int64 `json:"bytesPerPlayer,omitempty"`
}

// Generator is how this process coped.
type Generator struct {
	// CPUShare is of the cores that it may use. It is 0 where the system does not tell.
	CPUShare float64 `json:"cpuShare"`
	// LateP99Ms is how far sends fell behind their schedule.
	LateP99Ms float64 `json:"lateP99Ms"`
	// Bottleneck says that the figures show this process's limit, and only a bound on the server's.
	Bottleneck bool `json:"bottleneck"`
}

const (
	fullShare = 0.9
	tooLate   = 10 * time.Millisecond
	// joinsAtOnce keeps a large load from timing out in its own queue of handshakes.
	joinsAtOnce = 16
)

// Run is one load, from before its first join to its report.
type Run struct {
	Options
	report         Report
	before, joined usage // the server's
	joins, delays  histogram
	lateness       histogram
	tally          tally
	began          time.Time
	sleep          func(time.Duration) // nil but on a fake clock
}

// NewRun fails if the process cannot be measured.
func NewRun(options Options, unit string) (*Run, error) {
	r := &Run{Options: options, report: Report{Unit: unit}, began: time.Now()}
	if options.PID != 0 {
		before, err := usageOf(options.PID)
		if err != nil {
			return nil, fmt.Errorf("measure process %d: %w", options.PID, err)
		}
		r.before = before
	}
	return r, nil
}

// Join times one player's joining.
func (r *Run) Join(join func() error) error {
	began := time.Now()
	err := join()
	r.joins.add(time.Since(began))
	return err
}

// forEach runs a few calls at a time, and stops at the first error.
func forEach(ctx context.Context, count int, do func(ctx context.Context, n int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(joinsAtOnce)
	for n := 0; n < count && running.Err() == nil; n++ {
		group.Go(func() error { return do(running, n) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// measure accounts for the time and CPU of a call.
func (r *Run) measure(ctx context.Context, load func() error) error {
	own, _ := usageOf(0) // without it, only lateness shows a bottleneck
	var server, serverAfter usage
	var err error
	if r.PID != 0 {
		if server, err = usageOf(r.PID); err != nil {
			return err
		}
	}
	began := time.Now()
	if err := load(); err != nil {
		return err
	}
	r.report.Seconds = time.Since(began).Seconds()
	ownAfter, _ := usageOf(0)
	r.report.Generator.CPUShare = (ownAfter.cpu - own.cpu).Seconds() / r.report.Seconds / float64(runtime.GOMAXPROCS(0))
	if r.PID != 0 {
		if serverAfter, err = usageOf(r.PID); err != nil {
			return fmt.Errorf("measure process %d, which may have died: %w", r.PID, err)
		}
		r.report.Server = &Server{Cores: (serverAfter.cpu - server.cpu).Seconds() / r.report.Seconds, ResidentBytes: serverAfter.resident}
	}
	return ctx.Err()
}

func (r *Run) finish() Report {
	report, t := r.report, &r.tally
	report.Due, report.Delivered, report.Wrong = t.due.Load(), t.delivered.Load(), t.wrong.Load()
	if failure := t.failure.Load(); failure != nil {
		report.Failure = (*failure).Error()
	}
	if report.DeliveredShare = 1; report.Due > 0 {
		report.DeliveredShare = float64(report.Delivered) / float64(report.Due)
	}
	report.PerSecond = float64(report.Delivered) / report.Seconds
	report.Players, report.JoinMs = int(r.joins.count()), milliseconds(r.joins.quantile(0.5))
	report.P50Ms, report.P99Ms = milliseconds(r.delays.quantile(0.5)), milliseconds(r.delays.quantile(0.99))
	late := r.lateness.quantile(0.99)
	report.Generator.LateP99Ms = milliseconds(late)
	report.Generator.Bottleneck = report.Generator.CPUShare > fullShare || late > tooLate
	if server := report.Server; server != nil {
		if report.Delivered > 0 {
			server.CPUMicros = server.Cores * 1e6 / report.PerSecond
		}
		if report.Players > 0 {
			server.BytesPerPlayer = max(server.ResidentBytes-r.before.resident, 0) / int64(report.Players)
			server.JoinSeconds = max(r.joined.cpu-r.before.cpu, 0).Seconds()
		}
	}
	return report
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

type usage struct {
	cpu      time.Duration
	resident int64
}
