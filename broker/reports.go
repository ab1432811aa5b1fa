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
	"github.com/culvert/culvert/pipe"
)

func (b *Broker) heartbeat(r *http.Request) (any, error) {
	if !b.relays[digestOf(bearer(r))] {
		return nil, unauthorized("the relay secret is wrong: set the same CULVERT_RELAY_SECRET on relay and broker")
	}
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	report, err := parseReport(body)
	if err != nil {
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

func parseReport(body []byte) (report heartbeat.Report, _ error) {
	if err := json.Unmarshal(body, &report); err != nil {
		return report, invalid("the body is not a heartbeat: %v", err)
	}
	relay := &report.Relay
	relay.Region = strings.ToLower(relay.Region)
	if relay.CertificateHashes == nil {
		relay.CertificateHashes = []string{} // so that tickets always hold a list
	}
	for field, name := range map[string]string{"id": relay.ID, "run": relay.Run, "region": relay.Region} {
		if err := pipe.CheckName(name); err != nil {
			return report, invalid("relay.%s %v", field, err)
		}
	}
	switch {
	case report.Version < 1:
		return report, invalid("version is missing: this broker speaks version %d", heartbeat.Version)
	case len(relay.Endpoints) == 0:
		return report, invalid("relay.endpoints is empty: give the relay a transport")
	case report.Connections < 0:
		return report, invalid("connections is negative: give a count")
	}
	return report, nil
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
		return store.Relay{}, refuse(http.StatusConflict, heartbeat.ErrDuplicateRelay,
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
		current.Match, current.RelayID, current.Run, current.Region = held.Identity(), relay.ID, relay.Run, relay.Region
	default:
		return store.Match{}
	}
	return keepUntil(current, now.Add(forgetAfter))
}
