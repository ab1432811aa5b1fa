package hub

import (
	"testing"

	"github.com/culvert/culvert/internal/engine/frame"
)

func TestNumbersStayDistinctWhenMessagesOvertake(t *testing.T) {
	type message struct {
		broadcasts, count uint64 // a count of 0 makes it a broadcast
		seq               uint64
		overtaken         bool
	}
	for name, messages := range map[string][]message{
		"a broadcast overtakes a whisper": {{1, 0, 1, false}, {2, 0, 2, false}, {1, 1, 3, true}, {3, 0, 4, false}},
		"whispers overtake a broadcast":   {{1, 1, 2, false}, {1, 2, 3, false}, {1, 0, 1, true}, {2, 0, 4, false}},
		"a whisper overtakes another":     {{0, 2, 2, false}, {0, 1, 1, false}, {1, 0, 3, false}},
		"the sum is too large to send":    {{frame.MaxUint, 9, frame.MaxUint, false}, {frame.MaxUint, 0, frame.MaxUint, true}},
	} {
		var n numbering
		to := new(member)
		for i, m := range messages {
			data := frame.Data{Seq: m.broadcasts, Broadcasts: m.broadcasts, Counted: m.count > 0}
			if seq, overtaken := n.number(&data, to, m.count); seq != m.seq || overtaken != m.overtaken {
				t.Errorf("%s: message %d got number %d, overtaken %v", name, i, seq, overtaken)
			}
		}
	}
}
