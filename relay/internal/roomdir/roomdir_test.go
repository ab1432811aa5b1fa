package roomdir

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

type rig struct {
	*testing.T
	*Directory
	now    time.Time
	logged bytes.Buffer
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, now: time.Unix(1e9, 0)}
	r.Directory = New(slog.New(slog.NewTextHandler(&r.logged, nil)))
	return r
}

// beat reports until nothing is left over, to a broker that refuses the given codes.
func (r *rig) beat(taken ...string) map[string]heartbeat.Code {
	r.Helper()
	all := map[string]heartbeat.Code{}
	for more := true; more; {
		var codes []heartbeat.Code
		codes, more = r.Due(r.now)
		if body, _ := json.Marshal(codes); len(body) > 600<<10 || len(codes) > maxCodes || more && len(codes) == 0 {
			r.Fatalf("a report has %d codes in %d bytes", len(codes), len(body))
		}
		r.Acknowledge(r.now, codes, taken)
		for _, code := range codes {
			all[code.Code] = code
		}
	}
	return all
}

func (r *rig) wantBeat(count int) map[string]heartbeat.Code {
	r.Helper()
	codes := r.beat()
	if len(codes) != count {
		r.Fatalf("reported %d codes, want %d", len(codes), count)
	}
	return codes
}

func TestRoomsGetOnlyGrantedSpares(t *testing.T) {
	r := newRig(t)
	asked, _ := r.Due(r.now)
	r.Acknowledge(r.now, asked, []string{asked[0].Code})
	r.ResendAll()
	granted := r.beat(asked[1].Code)
	for range minSpares - 1 {
		code := r.Take()
		if _, known := granted[code]; !known || code == asked[0].Code || code == asked[1].Code {
			t.Fatalf("a room got %s, which the broker had not granted", code)
		}
	}
}

func TestSparesGrowWithDemand(t *testing.T) {
	r := newRig(t)
	for range 100 {
		r.Take()
	}
	granted := r.beat()
	for range 200 {
		if _, known := granted[r.Take()]; !known {
			t.Fatal("ran out of spares")
		}
	}
}

func TestOnlyChangesAndRemindersAreReported(t *testing.T) {
	r := newRig(t)
	code := r.Take()
	all := len(r.beat())
	r.wantBeat(0)
	r.List(code, &api.RoomDetails{DisplayName: "old"})
	inFlight, _ := r.Due(r.now)
	r.List(code, &api.RoomDetails{DisplayName: "new"})
	r.Acknowledge(r.now, inFlight, nil)
	if got := r.wantBeat(1)[code].Listing.DisplayName; got != "new" {
		t.Errorf("listed as %q", got)
	}
	r.now = r.now.Add(remindAfter)
	r.wantBeat(all)
	r.Release(code)
	if !r.wantBeat(1)[code].Gone {
		t.Error("the code was not given up")
	}
	r.ResendAll()
	r.wantBeat(all - 1)
}

func TestTakenCodeOfARoomIsLoggedOnce(t *testing.T) {
	r := newRig(t)
	code := r.Take()
	r.beat(code)
	r.ResendAll()
	if _, retried := r.beat(code)[code]; !retried || strings.Count(r.logged.String(), code) != 1 {
		t.Errorf("retried: %v; logged %q", retried, &r.logged)
	}
}

func TestChurnWithoutABrokerIsBounded(t *testing.T) {
	r := newRig(t)
	for range 5000 {
		code := r.Take()
		r.Due(r.now)
		r.Release(code)
	}
	if held := len(r.byCode); held > 2*maxCodes {
		t.Errorf("holds %d codes for no rooms", held)
	}
}

func TestLargeListingsAreSpreadOverReports(t *testing.T) {
	r := newRig(t)
	var codes []string
	for _, size := range append(slices.Repeat([]int{16 << 10}, 20), 1<<20) {
		codes = append(codes, r.Take())
		r.List(codes[len(codes)-1], &api.RoomDetails{Metadata: map[string]string{"k": strings.Repeat("<", size)}})
	}
	reported := r.beat()
	for i, code := range codes {
		if kept := len(reported[code].Listing.Metadata) == 1; kept != (i < 20) {
			t.Errorf("room %d: metadata kept: %v", i, kept)
		}
	}
}
