package deadline

import (
	"testing"
	"time"
)

func TestQueueYieldsWhatIsDueInOrder(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	var q Queue[string]
	a, b, c, d := &Entry[string]{Value: "a"}, &Entry[string]{Value: "b"}, &Entry[string]{Value: "c"}, &Entry[string]{Value: "d"}
	for i, step := range []struct {
		entry *Entry[string]
		at    time.Time
		first bool
	}{
		{a, time.Time{}, false}, {a, at(3), true}, {b, at(4), false}, {c, at(2), true}, {d, at(5), false},
		{b, at(1), true}, {c, time.Time{}, false},
	} {
		if first := q.Set(step.entry, step.at); first != step.first {
			t.Errorf("step %d: first is %v", i, first)
		}
	}
	order := ""
	for q.Due(at(3)) {
		order += q.Pop()
	}
	if order != "ba" || !a.At().IsZero() || !q.Next().Equal(at(5)) {
		t.Errorf("popped %q, with a at %v and the next at %v", order, a.At(), q.Next())
	}
}
