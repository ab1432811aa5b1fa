package store

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

func TestWritesReturnTheMemoryOfExpiredMatches(t *testing.T) {
	m := NewMemory()
	for i := range 1000 {
		m.matches[matchKey{"app", strconv.Itoa(i)}] = Match{Match: grant.Match{Instance: "i"}, Expires: time.Unix(1, 0)}
	}
	for range 1000 / sweepSize {
		if _, err := m.UpdateRelay(t.Context(), "r", func(r Relay) Relay { return r }); err != nil {
			t.Fatal(err)
		}
	}
	if len(m.matches) != 0 {
		t.Errorf("%d expired matches remain", len(m.matches))
	}
}

func TestSnapshotsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMemory()
		if err := m.PutSnapshot(t.Context(), heartbeat.Snapshot{Instance: "i", Serial: 1}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(SnapshotLifetime)
		if got, err := m.Snapshot(t.Context(), "i"); err != nil || got.Serial != 0 {
			t.Errorf("got %v, %v; want none", got, err)
		}
	})
}
