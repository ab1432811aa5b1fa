package hub

import (
	"maps"
	"testing"

	"github.com/culvert/culvert/pipe"
)

// places counts those that connections take, by standing.
type places map[Standing]int

func (p places) connect(r *rig, player string) *wire {
	w := r.connect(player)
	w.conn.Admit = func(_ string, standing Standing) *pipe.Error {
		p[standing]++
		return nil
	}
	return w
}

func TestAJoinThatIsRefusedTakesNoPlace(t *testing.T) {
	r, taken := newRig(t), places{}
	join := r.connect("alice").nextJoin("chat", 1<<20)
	for range 100 {
		taken.connect(r, "alice").send(join)
	}
	if !maps.Equal(taken, places{Starting: 1, Returning: joinBurst - 1}) {
		t.Errorf("one token took %v", taken)
	}
}

func TestARenewedTokenReturnsOnceToAnEmptyPipe(t *testing.T) {
	r, taken := newRig(t), places{}
	r.renewed = true
	join := r.connect("alice").nextJoin("chat", 1<<20)
	for range 3 {
		alice := taken.connect(r, "alice")
		alice.send(join)
		alice.conn.Close(r.now, pipe.ErrTimeout)
	}
	if !maps.Equal(taken, places{Returning: 1, Starting: 2}) {
		t.Errorf("one token took %v", taken)
	}
}
