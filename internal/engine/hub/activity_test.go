package hub

import (
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
)

func TestActivityIsKeptUntilRecordedAndBounded(t *testing.T) {
	h, now := New(Config{LogActivity: true}), time.Unix(1, 0)
	for range MaxActivity + 3 {
		h.Count(now, grant.Match{Instance: "i"}, 1)
	}
	for _, recorded := range []uint64{0, 0, 2} {
		if entries, more := h.Activity(now, recorded, 2); len(entries) != 2 || entries[0].Serial != recorded+1 || !more {
			t.Fatalf("after %d: got %+v, more %v", recorded, entries, more)
		}
	}
	if entries, more := h.Activity(now, MaxActivity, 2); len(entries) != 0 || more || h.ActivityDropped() != 3 {
		t.Fatalf("got %+v, more %v, with %d dropped", entries, more, h.ActivityDropped())
	}
}
