package hub

import (
	"maps"
	"testing"

	"github.com/culvert/culvert/pipe"
)

// places counts those that connections take, by priority.
type places map[Priority]int

func (p places) connect(r *rig, player string) *wire {
	w := r.connect(player)
	w.conn.Admit = func(_ string, priority Priority) *pipe.Error {
		p[priority]++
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

func TestAResumingJoinGivesWayOnlyToALaterGrant(t *testing.T) {
	r := newRig(t)
	resume := func(grantID int) (seated bool) {
		w := r.connect("alice")
		r.tokens = grantID - 1
		join := w.nextJoin("chat", 1<<20)
		join.Resuming = true
		w.send(join)
		return w.conn.member(1) != nil
	}
	// The first is a process that died, on the relay that its successor is moved to.
	if !resume(10) || !resume(20) || resume(15) {
		t.Error("the latest grant did not keep the seat")
	}
}
