// Package limit holds what a server's limits have in common: the counts of connections and requests that they are
// checked against, and the count of what they refuse.
package limit

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/util/wait"
)

// reportInterval keeps strangers from filling the log.
const reportInterval = time.Minute

// Refusals counts by limit. It is safe for concurrent use.
type Refusals struct {
	grew wait.Signal

	mu     sync.Mutex
	counts map[string]uint64
}

// NewRefusals starts the named limits at zero, so that a first refusal shows as a rise.
func NewRefusals(limits ...string) *Refusals {
	r := &Refusals{grew: wait.NewSignal(), counts: map[string]uint64{}}
	for _, limit := range limits {
		r.counts[limit] = 0
	}
	return r
}

// Count is a [limitflag.Refused].
func (r *Refusals) Count(limit string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[limit]++
	r.grew.Raise()
}

func (r *Refusals) snapshot() map[string]uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counts)
}

// ByLabel has the counts under their metric's labels, which are the flags with underscores.
func (r *Refusals) ByLabel() map[string]uint64 {
	labelled := map[string]uint64{}
	for limit, count := range r.snapshot() {
		labelled[strings.ReplaceAll(limit, "-", "_")] = count
	}
	return labelled
}

// Report logs which limits are being reached, until ctx ends. Logging apart from Count keeps a stalled log from
// holding up whoever counts.
func (r *Refusals) Report(ctx context.Context, log *slog.Logger) {
	var reported map[string]uint64
	for {
		select {
		case <-r.grew:
		case <-ctx.Done():
			return
		}
		counts := r.snapshot()
		for limit, count := range counts {
			if count > reported[limit] {
				log.Warn("a limit was reached", "flag", "--"+limit, "refusals", count-reported[limit])
			}
		}
		reported = counts
		if wait.Sleep(ctx, reportInterval) != nil {
			return
		}
	}
}
