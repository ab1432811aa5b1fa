package broker

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

// maxDropReasons keeps a relay's record small, with room for several times the reasons that there are.
const maxDropReasons = 256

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
	corrections, err := b.fleet.reconcile(r.Context(), relay, report.Matches)
	if err != nil {
		return nil, err
	}
	for _, snapshot := range report.Snapshots {
		// A full store costs one lookup its answer, and must not cost the relay its orders.
		if err := b.fleet.store.PutSnapshot(r.Context(), snapshot); err != nil && !errors.Is(err, store.ErrFull) {
			return nil, err
		}
	}
	if len(report.Snapshots) > 0 {
		b.fleet.announce(r.Context(), relay.ID)
	}
	orders, err := b.fleet.fillOrders(r.Context(), relay.Orders)
	if err != nil {
		return nil, err
	}
	recorded := b.recordActivity(r.Context(), report.Relay, report.Activity)
	taken, err := b.fleet.recordCodes(r.Context(), relay, report.Codes)
	return heartbeat.Reply{
		Version:      heartbeat.Version,
		Time:         time.Now(),
		Keys:         b.keys.Load().signer.Keys(),
		Apps:         len(b.keys.Load().webhookKeys),
		Recorded:     recorded,
		Registration: relay.Registration,
		Orders:       append(corrections, orders...),
		Taken:        taken,
	}, err
}

// readFromRelay ignores unknown fields, so that versions can mix.
func (b *Broker) readFromRelay(r *http.Request, into any) error {
	if !b.keys.Load().relays[digestOf(bearer(r))] {
		return reply.Unauthorized("the relay secret is wrong: set the same CULVERT_RELAY_SECRET on relay and broker")
	}
	body, err := reply.ReadBody(r, heartbeat.MaxReportSize)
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
	case len(report.Usage.Drops) > maxDropReasons:
		return reply.Invalid("usage.drops has too many reasons: give at most %d", maxDropReasons)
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
		return withReport(now, current, report, f.intactSince.Load())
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
	if len(relay.Orders) < len(before.Orders) {
		f.announce(ctx, relay.ID)
	}
	return relay, nil
}

// withReport returns a relay's record after a report, or the zero value if a later report or run has overtaken it.
func withReport(now time.Time, current store.Relay, report heartbeat.Report, intactSince int64) store.Relay {
	sameRun, live := current.Run == report.Relay.Run, alive(now, current)
	if sameRun && report.Sequence < current.Sequence || !sameRun && live && report.Started.Before(current.Started) {
		return store.Relay{}
	}
	registration := current.Registration
	if registered, _ := strconv.ParseInt(registration, 10, 64); !sameRun || !live || registered < intactSince {
		// The relay is new to the store, or its matches may have moved while it was silent, or been lost with a part
		// of the store: ask for them all. A registration is the time at which that was last done.
		registration = strconv.FormatUint(grant.Rise(now, uint64(registered)), 10)
	}
	var orders []heartbeat.Order
	if sameRun {
		orders = slices.DeleteFunc(slices.Clone(current.Orders), func(o heartbeat.Order) bool { return o.Serial <= report.Obeyed })
	}
	return withPendingDrain(store.Relay{
		Relay:        report.Relay,
		Version:      report.Version,
		Started:      report.Started,
		Sequence:     report.Sequence,
		State:        report.State,
		Connections:  report.Connections,
		Capacity:     report.Capacity,
		AtShare:      report.AtShare,
		RegionName:   report.RegionName,
		Probe:        report.Probe,
		RoomAddress:  report.RoomAddress,
		RoomAPI:      report.RoomAPI,
		RoomWeb:      report.RoomWeb,
		Usage:        report.Usage,
		Findings:     keepFindings(now, current.Findings, report.Findings),
		Orders:       orders,
		LastOrder:    max(current.LastOrder, report.Obeyed),
		Registration: registration,
		Heard:        now,
		Expires:      now.Add(forgetAfter),
	})
}
