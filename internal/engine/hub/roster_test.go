package hub

import (
	"fmt"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
)

// wakes counts how a writer is woken.
type wakes struct {
	atOnce int
	later  []time.Time
}

func (w *wakes) Wake()               { w.atOnce++ }
func (w *wakes) WakeSoon(time.Time)  { w.atOnce++ }
func (w *wakes) WakeAt(at time.Time) { w.later = append(w.later, at) }

func TestALargePipesNoticesTravelTogether(t *testing.T) {
	r := newRig(t)
	first, writer := r.connect("first").join("crowd"), new(wakes)
	first.conn.Outbox().SetWriter(writer)
	admit := func(from, to int) (notices int) {
		first.read(unlimited)
		*writer = wakes{}
		for n := from; n < to; n++ {
			r.connect(fmt.Sprint(n)).join("crowd")
		}
		for _, f := range first.read(unlimited) {
			if f.Type == frame.TypeMemberJoined {
				notices++
			}
		}
		return notices
	}
	if notices := admit(1, largePipe); notices != largePipe-1 || writer.atOnce != notices {
		t.Errorf("a small pipe's %d notices woke the writer %d times", notices, writer.atOnce)
	}
	if notices := admit(largePipe, largePipe+100); notices != 100 || writer.atOnce != 0 || len(writer.later) != 1 ||
		writer.later[0].Sub(r.now) > maxNoticeDelay {
		t.Errorf("a large pipe's %d notices woke the writer so: %+v", notices, writer)
	}
}
