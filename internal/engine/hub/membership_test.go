package hub

import (
	"errors"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

func newResumingRig(t testing.TB) *rig {
	r := newRig(t)
	r.capabilities = frame.Capabilities
	return r
}

func TestLiesAboutReliableMessagesCloseTheLiarAlone(t *testing.T) {
	for name, lie := range map[string]frame.Appender{
		"an Ack of what was never sent": frame.Ack{Channel: 1, Received: 1},
		"a number that jumps":           &frame.Data{Channel: 1, Seq: 4},
		"a number that is odd":          &frame.Data{Channel: 1, Seq: 1},
		"a loss in another's name":      &frame.Data{Channel: 1, Notice: true, Payload: []byte("bob")},
		"a Sync with data":              &frame.Data{Channel: 1, Notice: true, Counted: true, Route: frame.Route{1, 1}, Payload: []byte("x")},
		"a list with no numbers":        &frame.Data{Channel: 1, Route: frame.Route{1}},
	} {
		r := newResumingRig(t)
		bob, liar := r.connect("bob").join("game"), r.connect("liar").join("game")
		bob.read(unlimited)
		if err := liar.try(lie); !errors.Is(err, pipe.ErrProtocol) || len(bob.read(unlimited)) > 0 {
			t.Errorf("%s gave %v, or reached bob", name, err)
		}
	}
}

func TestAMemberThatNeverAcknowledgesHoldsOnlyItsShare(t *testing.T) {
	r := newResumingRig(t)
	alice, bob, mute := r.connect("alice").join("game"), r.connect("bob").join("game"), r.connect("mute").join("game")
	data, credit, most := frame.Data{Channel: 1, Payload: make([]byte, 8000)}, share, 0
	var heard uint64
	for step := range 2000 {
		if r.now = r.now.Add(10 * time.Millisecond); credit >= data.Cost() {
			data.Seq, credit = data.Seq+frame.NumberStep, credit-data.Cost()
			alice.send(&data)
		}
		for _, f := range alice.read(unlimited) {
			if f.Type == frame.TypeCredit {
				credit += int(must(frame.ParseCredit(f.Body)).Bytes)
			}
		}
		for _, f := range bob.read(unlimited) {
			if f.Type == frame.TypeData {
				heard++
			}
		}
		bob.send(frame.Ack{Channel: 1, Received: heard})
		if mute.read(unlimited); step%100 == 0 {
			_, _ = mute.conn.Tick(r.now) // it times out once it has no pipe
		}
		most = max(most, r.hub.Queued())
	}
	if most > outbox.MaxBehind*5/4 || heard < 1600 || mute.conn.Expulsion() != errFarBehind || r.hub.Queued() > 0 {
		t.Errorf("the hub held %d bytes and holds %d, bob heard %d, and the other's end was %v", most, r.hub.Queued(), heard, mute.conn.Expulsion())
	}
}

func TestAnAwayMemberLeavesAtTheHoldOrWhenTooFarBehind(t *testing.T) {
	for _, messages := range []int{10, 300} {
		r := newResumingRig(t)
		alice, bob, away := r.connect("alice").join("game"), r.connect("bob").join("game"), r.connect("away").join("game")
		away.conn.Close(r.now, pipe.ErrConnectionLost)
		for n := range uint64(messages) {
			alice.send(&frame.Data{Channel: 1, Seq: 2*n + 2, Payload: make([]byte, frame.MaxPartSize)})
			bob.read(unlimited)
			bob.send(frame.Ack{Channel: 1, Received: n + 1})
		}
		r.hub.Expire(r.now.Add(DefaultHold - time.Second))
		if held := len(r.hub.Members(theMatch.Instance)) == 3; held != (messages == 10) {
			t.Errorf("after %d messages it is held: %v", messages, held)
		}
		r.hub.Expire(r.now.Add(DefaultHold))
		frames := alice.read(unlimited)
		if ack := must(frame.ParseAck(frames[len(frames)-1].Body)); ack.Delivered != uint64(messages) || r.hub.Queued() > 0 {
			t.Errorf("alice was told %+v, and %d bytes are held", ack, r.hub.Queued())
		}
	}
}
