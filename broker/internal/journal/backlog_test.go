package journal

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
)

func someEvents(count int) []Event {
	w := writer{&Journal{App: "mygame", Name: "m42"}, &Instance{ID: "J3VK6RWBLVL64SNVKU5MRJHVNT"}}
	for i := range count {
		data := api.EventData{Pipe: "voice", Player: "<é>", Reason: "left", Totals: &api.Totals{BytesSent: uint64(i)}}
		w.emit(start.Add(time.Duration(i)*1_234_567), api.MemberLeft, "", data)
	}
	return w.journal.Made
}

func encoded(t *testing.T, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestABacklogIsAQueue(t *testing.T) {
	random, all := rand.New(rand.NewPCG(1, 2)), someEvents(8000)
	first, end := 0, 3*packSize
	b := Backlog{Events: all[:end]} // as it was stored before there were packs
	for step := 0; first < len(all); step++ {
		shared, before := b, string(encoded(t, b))
		if count := random.IntN(1 + random.IntN(5*packSize)); random.IntN(2) == 0 {
			count = min(count, len(all)-end)
			b.Queue(all[end : end+count])
			end += count
		} else if first = min(first+count, end); b.Remove(count) != 0 {
			t.Fatalf("step %d: a pack was unreadable", step)
		}
		if string(encoded(t, shared)) != before {
			t.Fatalf("step %d changed a copy", step)
		}
		if step%3 == 0 {
			data := encoded(t, b)
			if b = (Backlog{}); json.Unmarshal(data, &b) != nil {
				t.Fatalf("step %d: cannot read %s", step, data)
			}
		}
		if b.Waiting() != end-first || first < end && (len(b.Events) == 0 || !reflect.DeepEqual(b.Events, all[first:first+len(b.Events)])) {
			t.Fatalf("step %d: %d wait, want those from %d to %d", step, b.Waiting(), first, end)
		}
	}
}

func TestALongBacklogIsSmallToStore(t *testing.T) {
	var b Backlog
	events := someEvents(10_000)
	b.Queue(events)
	if packed, plain := len(encoded(t, b)), len(encoded(t, events)); packed > plain/5 || len(b.Events)+len(b.Newest) >= 2*packSize {
		t.Fatalf("it takes %d bytes of %d, and %d events must be parsed", packed, plain, len(b.Events)+len(b.Newest))
	}
}

func TestADamagedPackHoldsUpNoOther(t *testing.T) {
	var b Backlog
	events := someEvents(3 * packSize)
	b.Queue(events)
	b.Packs[0].Data = b.Packs[0].Data[:100]
	if lost := b.Remove(packSize + 1); lost != packSize-1 || !reflect.DeepEqual(b.Events, events[2*packSize:]) {
		t.Fatalf("%d were lost, and %d wait", lost, b.Waiting())
	}
}
