package broker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/heartbeat"
	"github.com/culvert/culvert/internal/reply"
	"github.com/culvert/culvert/pipe"
)

func (b *Broker) heartbeat(r *http.Request) (any, error) {
	var report heartbeat.Report
	if err := b.readFromRelay(r, &report); err != nil {
		return nil, err
	}
	if err := tidyReport(&report); err != nil {
		return nil, err
	}
	relay, err := b.fleet.register(r.Context(), report)
	if err != nil {
		return nil, err
	}
	moved, err := b.fleet.reconcile(r.Context(), relay, report.Matches)
	return heartbeat.Reply{
		Version:      heartbeat.Version,
		Time:         time.Now(),
		Keys:         b.signer.Keys(),
		Registration: relay.Registration,
		Moved:        moved,
	}, err
}

// readFromRelay ignores unknown fields, so that versions can mix.
func (b *Broker) readFromRelay(r *http.Request, into any) error {
	if !b.relays[digestOf(bearer(r))] {
		return reply.Unauthorized("the relay secret is wrong: set the same CULVERT_RELAY_SECRET on relay and broker")
	}
	body, err := readBody(r)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, into); err != nil {
		return reply.Invalid("the body is not what a relay sends: %v", err)
	}
	return nil
}

func tidyReport(report *heartbeat.Report) error {
	relay := &report.Relay
	relay.Region = strings.ToLower(relay.Region)
	if relay.CertificateHashes == nil {
		relay.CertificateHashes = []string{} // so that tickets always hold a list
	}
	for field, name := range map[string]string{"id": relay.ID, "run": relay.Run, "region": relay.Region} {
		if err := pipe.CheckName(name); err != nil {
			return reply.Invalid("relay.%s %v", field, err)
		}
	}
	switch {
	case report.Version < 1:
		return reply.Invalid("version is missing: this broker speaks version %d", heartbeat.Version)
	case len(relay.Endpoints) == 0:
		return reply.Invalid("relay.endpoints is empty: give the relay a transport")
	case report.Connections < 0:
		return reply.Invalid("connections is negative: give a count")
	}
	return nil
}

// register records that a relay lives.
func (f *fleet) register(ctx context.Context, report heartbeat.Report) (store.Relay, error) {
	now := time.Now()
	var before store.Relay
	relay, err := f.store.UpdateRelay(ctx, report.Relay.ID, func(current store.Relay) store.Relay {
		before = current
		return heard(now, current, report)
	})
	switch {
	case err != nil:
		return store.Relay{}, err
	case !relay.Exists() && before.Run == report.Relay.Run:
		return before, nil
	case !relay.Exists():
		return store.Relay{}, reply.Refuse(http.StatusConflict, heartbeat.ErrDuplicateRelay,
			"a relay that started later has the id %q: give each its own id, or public host and port", before.ID)
	case relay.State == heartbeat.Stopping:
		f.log.Info("relay stopping", "relay", relay.ID, "run", relay.Run)
	case relay.Registration != before.Registration:
		f.log.Info("relay registered", "relay", relay.ID, "run", relay.Run, "region", relay.Region)
	}
	return relay, nil
}

// heard returns a relay's record after a report, or the zero value if a later report or run has overtaken it.
func heard(now time.Time, current store.Relay, report heartbeat.Report) store.Relay {
	sameRun, live := current.Run == report.Relay.Run, alive(now, current)
	if sameRun && report.Sequence < current.Sequence || !sameRun && live && report.Started.Before(current.Started) {
		return store.Relay{}
	}
	registration := current.Registration
	if !sameRun || !live {
		// The relay is new to the store, or its matches may have moved while it was silent: ask for them all.
		registration = rand.Text()
	}
	return store.Relay{
		Relay:        report.Relay,
		Started:      report.Started,
		Sequence:     report.Sequence,
		State:        report.State,
		Connections:  report.Connections,
		Registration: registration,
		Heard:        now,
		Expires:      now.Add(forgetAfter),
	}
}

// reconcile brings the store into line with what a relay holds, and returns the matches it must give up.
func (f *fleet) reconcile(ctx context.Context, relay store.Relay, held []heartbeat.Match) ([]heartbeat.Match, error) {
	now := time.Now()
	var moved []heartbeat.Match
	for _, match := range held {
		kept, err := f.store.UpdateMatch(ctx, match.App, match.Name, func(current store.Match) store.Match {
			return claimed(now, current, relay, match)
		})
		if err != nil {
			return nil, err
		}
		if !kept.Exists() && match.Members > 0 {
			moved = append(moved, match)
		}
	}
	return moved, nil
}

// claimed returns a match's record after a relay has reported it, or the zero value if the record outranks it.
func claimed(now time.Time, current store.Match, relay store.Relay, held heartbeat.Match) store.Match {
	switch {
	case current.Instance == held.Instance && current.Run == relay.Run:
		current.Generation = max(current.Generation, held.Generation)
	case held.Generation > current.Generation:
		if current.Instance != held.Instance {
			current = store.Match{}
		}
		current.Match, current.RelayID, current.Run, current.Region = held.Identity(), relay.ID, relay.Run, relay.Region
	default:
		return store.Match{}
	}
	current.Room = current.Room.Latest(held.Room)
	return keepUntil(current, now.Add(forgetAfter))
}
