package store

import (
	"strconv"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/grant"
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
