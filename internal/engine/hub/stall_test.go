package hub

import (
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// reader is a client that can resume, and acknowledges what it takes.
type reader struct {
	*wire
	first                frame.Join
	membership, received uint64
	credit               int
	heardAt              time.Time
	longestWait          time.Duration
}

func (r *rig) reader(player string) *reader {
	c := &reader{wire: r.connect(player), heardAt: r.now}
	c.first = c.nextJoin("game", 1<<28)
	c.send(c.first)
	c.take(0)
	return c
}

func (c *reader) take(bytes int) {
	for _, f := range c.read(outbox.Budget{Reliable: bytes}) {
		switch f.Type {
		case frame.TypeJoined:
			joined := must(frame.ParseJoined(f.Body))
			if c.credit = int(joined.Window); joined.Membership != c.membership {
				c.membership, c.received = joined.Membership, 0
			}
		case frame.TypeCredit:
			c.credit += int(must(frame.ParseCredit(f.Body)).Bytes)
		case frame.TypeData:
			if c.heardAt = c.now; !must(frame.ParseData(f.Body)).More {
				c.received++
			}
		}
	}
	c.longestWait = max(c.longestWait, c.now.Sub(c.heardAt))
	c.send(frame.Ack{Channel: c.channel, Received: c.received})
}

// resume joins on a new connection, before the hub has seen the old one end.
func (c *reader) resume() {
	c.wire = c.connect(c.player)
	join := c.first
	join.Membership, join.Received, c.channel = c.membership, c.received, join.Channel
	c.send(join)
}

// flood has alice send all that her credit allows for 40 s, while the slow member takes what it likes every 100 ms. It
// returns bob's longest wait.
func (r *rig) flood(addressed bool, slowly func(slow *reader, step int)) (slow *reader, wait time.Duration) {
	alice, bob := r.reader("alice"), r.reader("bob")
	slow = r.reader("slow")
	data := frame.Data{Channel: 1, Counted: addressed, Payload: make([]byte, 8000)}
	for step, n := 0, uint64(0); step < 400; step++ {
		r.now = r.now.Add(100 * time.Millisecond)
		for sent := 0; sent < 16 && alice.credit >= data.Cost(); sent++ {
			if n++; addressed {
				data.Route = frame.Route{}.Add(2 + n%2).Add(2*n + 1)
			} else {
				data.Seq = 2 * n
			}
			alice.credit -= data.Cost()
			alice.send(&data)
		}
		bob.take(1 << 30)
		slowly(slow, step)
		if alice.take(0); step%10 == 0 {
			_, _ = slow.conn.Tick(r.now) // it times out once it has no pipe
		}
	}
	return slow, bob.longestWait
}

func TestMessagesToASlowMemberDoNotHoldUpThoseToOthers(t *testing.T) {
	if _, wait := newResumingRig(t).flood(true, func(slow *reader, step int) { slow.take(step % 2) }); wait > pacingPeriod+tickInterval {
		t.Errorf("bob waited %v", wait)
	}
}

func TestAMemberThatIsFarBehindPacesOthersEvenly(t *testing.T) {
	slow, wait := newResumingRig(t).flood(false, func(slow *reader, _ int) { slow.take(MinPacingRate / 5) })
	if wait > time.Second/2 || slow.conn.Expulsion() != nil {
		t.Errorf("bob waited %v, and the other's end was %v", wait, slow.conn.Expulsion())
	}
}

func TestResumingIsNoWayToKeepOthersWaiting(t *testing.T) {
	_, wait := newResumingRig(t).flood(false, func(slow *reader, step int) {
		if slow.take(0); step%10 == 5 {
			slow.resume()
		}
	})
	if wait > pacingPeriod+tickInterval {
		t.Errorf("bob waited %v", wait)
	}
}

func TestALongRunToOneMemberGoesAtItsPace(t *testing.T) {
	r := newResumingRig(t)
	alice, _, _ := r.reader("alice"), r.reader("bob"), r.reader("slow")
	data := frame.Data{Channel: 1, Counted: true, Route: frame.Route{3, 3}, Payload: make([]byte, 8000)}
	for ; alice.credit >= data.Cost(); alice.take(0) {
		alice.credit -= data.Cost()
		alice.send(&data)
	}
	if held := r.hub.Queued(); held > 3*share {
		t.Errorf("the hub holds %d bytes", held)
	}
}

func TestAnAwayMemberStopsPacingWhenMemoryIsShort(t *testing.T) {
	r := newResumingRig(t)
	r.hub.limits.QueuedBytesPerConnection = 8 * share
	alice, bob, away := r.reader("alice"), r.reader("bob"), r.reader("away")
	data := frame.Data{Channel: 1, Payload: make([]byte, 8000)}
	for ; alice.credit >= data.Cost(); alice.take(0) {
		data.Seq, alice.credit = data.Seq+frame.NumberStep, alice.credit-data.Cost()
		alice.send(&data)
		bob.take(1 << 30)
	}
	away.conn.Close(r.now, pipe.ErrConnectionLost)
	if alice.take(0); alice.credit < share/2 {
		t.Errorf("alice's credit is %d", alice.credit)
	}
}

// Shedding lists the members, and only then locks each one's pipe.
func TestSheddingMayMeetAMemberThatHasJustResumed(t *testing.T) {
	r := newResumingRig(t)
	alice, bob := r.reader("alice"), r.reader("bob")
	alice.send(&frame.Data{Channel: 1, Seq: 2})
	bob.read(unlimited)
	listed := bob.conn.member(1)
	bob.resume()
	if held := listed.byteSeconds(r.now.Add(time.Second)); held != 0 {
		t.Errorf("it holds %v byte-seconds", held)
	}
}

// Without the flag, the client would take the visitor for a stranger, and its replay for new messages.
func TestAMemberWhoCameAndLeftKeepsItsSyncFlag(t *testing.T) {
	r := newResumingRig(t)
	bob, visitor := r.reader("bob"), r.connect("visitor")
	bob.conn.Close(r.now, pipe.ErrConnectionLost)
	join := visitor.nextJoin("game", 1<<20)
	join.Membership, join.Broadcasts = 7, 2
	visitor.send(join)
	visitor.send(&frame.Data{Channel: 1, Counted: true, Route: frame.Route{1, 2}})
	visitor.send(frame.Leave{Channel: 1})
	bob.resume()
	if intro := must(frame.ParseMemberJoined(bob.read(unlimited)[1].Body)); !intro.Sync || !intro.Away {
		t.Errorf("bob was told %+v", intro)
	}
}
