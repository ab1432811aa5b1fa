package hub

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// actor is one player, who keeps losing its connection. Whatever the others do, what it is sent must make sense.
type actor struct {
	*wire
	random       *rand.Rand
	capabilities uint64
	lies, steady bool // a steady one keeps its membership, so it must get all that the other steady ones send

	join            frame.Join
	joined          bool
	credit          int
	roster          map[uint64]string
	parts           map[uint64][]byte
	sent, confirmed uint64 // whole messages in this membership
	offset          int
	heard           map[string]uint64
}

func newActor(r *rig, player string, seed uint64) *actor {
	a := &actor{wire: &wire{rig: r, player: player}, random: rand.New(rand.NewPCG(seed, uint64(player[0]))), heard: map[string]uint64{}}
	a.capabilities, a.lies, a.steady = frame.Capabilities, player == "liar", player < "c"
	if player == "old" {
		a.capabilities &^= frame.CanResume
	}
	a.join = a.nextJoin("game", 4*frame.MinWindow)
	a.reconnect()
	return a
}

func (a *actor) reconnect() {
	a.now = a.now.Add(joinInterval)
	last, early := a.conn, a.random.IntN(2) == 0
	if last != nil && early {
		last.Close(a.now, pipe.ErrConnectionLost)
	}
	a.conn, a.joined, a.roster, a.parts = a.hub.Accept(a.now), false, map[uint64]string{}, map[uint64][]byte{}
	a.send(frame.Hello{MinVersion: 1, MaxVersion: 1, Capabilities: a.capabilities})
	if a.send(a.join); last != nil && !early {
		last.Close(a.now, pipe.ErrConnectionLost)
	}
}

func (a *actor) step() {
	switch op := a.random.IntN(100); {
	case op < 2:
		a.reconnect()
	case op < 3:
		a.send(frame.Leave{Channel: 1, Away: a.steady || a.random.IntN(2) == 0})
	case op < 4 && !a.steady:
		a.join.Membership = a.random.Uint64N(3) // as if it had been elsewhere
		a.reconnect()
	case op < 14 && a.lies:
		a.lie()
	case op < 60 || !a.joined:
		a.take(outbox.Budget{Reliable: a.random.IntN(20_000)})
	default:
		a.sendPart()
	}
}

func (a *actor) lie() {
	n := a.random.Uint64N
	data := &frame.Data{Channel: 1, Seq: n(8), More: n(2) == 0, Counted: n(4) > 0, Notice: n(3) == 0, Payload: make([]byte, n(2)*n(5000))}
	for range n(3) * 2 {
		data.Route = data.Route.Add(n(6))
	}
	block := frame.Block{Channel: 1, Blocked: n(2) == 0, Player: "a"}
	if err := a.try(pick(a.random, []frame.Appender{data, data, block, frame.Ack{Channel: 1, Received: n(9)}, frame.Moving{Channel: 1}})); err != nil {
		a.conn.Close(a.now, pick(a.random, mayReturn[:1+n(2)]))
		a.conn, a.join.Received = nil, a.join.Received+n(2)
		a.reconnect()
	}
}

// nth is a membership's message, which is the same whenever it is sent again.
func nth(n uint64) []byte {
	return append(binary.BigEndian.AppendUint64(nil, n), make([]byte, n*n*997%6000)...)
}

func (a *actor) sendPart() {
	rest := nth(a.sent + 1)
	rest = rest[min(a.offset, len(rest)):]
	size := min(1+a.random.IntN(5000), len(rest))
	data := frame.Data{Channel: 1, Seq: 2 * (a.sent + 1), More: size < len(rest), Payload: rest[:size]}
	if a.credit < data.Cost() {
		return
	}
	if err := a.try(&data); err != nil && !a.lies {
		a.Errorf("%s: %v", a.player, err)
	}
	if a.credit, a.offset = a.credit-data.Cost(), a.offset+size; !data.More {
		a.sent, a.offset = a.sent+1, 0
	}
}

func (a *actor) take(budget outbox.Budget) int {
	frames := a.read(budget)
	for _, f := range frames {
		switch f.Type {
		case frame.TypeJoined:
			joined := must(frame.ParseJoined(f.Body))
			if joined.Membership != a.join.Membership {
				a.join.Membership, a.join.Received = joined.Membership, 0
			}
			a.joined, a.credit, a.sent, a.offset = true, int(joined.Window), joined.Received, int(joined.Offset)
		case frame.TypeEnded:
			a.joined = false
		case frame.TypeCredit:
			a.credit += int(must(frame.ParseCredit(f.Body)).Bytes)
		case frame.TypeAck:
			a.confirmed = must(frame.ParseAck(f.Body)).Delivered
		case frame.TypeMemberJoined:
			intro := must(frame.ParseMemberJoined(f.Body))
			if intro.ID == 0 {
				intro.ID = intro.Member
			}
			for id, player := range a.roster {
				if player == intro.Player && id != intro.ID {
					a.Errorf("%s met %s twice", a.player, player)
				}
			}
			a.roster[intro.ID] = intro.Player
		case frame.TypeMemberLeft:
			delete(a.roster, must(frame.ParseMemberLeft(f.Body)).Member)
		case frame.TypeData:
			a.receive(must(frame.ParseData(f.Body)))
		}
	}
	if a.joined && a.join.Membership != 0 && (budget == unlimited || a.random.IntN(3) == 0) {
		if err := a.try(frame.Ack{Channel: 1, Received: a.join.Received}); err != nil && !a.lies {
			a.Errorf("%s: %v", a.player, err)
		}
	}
	return len(frames)
}

func (a *actor) receive(data frame.Data) {
	if a.send(frame.Credit{Channel: 1, Bytes: uint64(data.Cost())}); !data.More {
		a.join.Received++
	}
	if data.Notice && !data.Counted {
		return
	}
	id, _ := data.Route.Next()
	from := a.roster[id]
	if from == "" || !a.joined || a.player == "old" && (data.Seq != 0 || data.Counted) {
		a.Errorf("%s cannot make sense of a message from %d", a.player, id)
	}
	if a.parts[id] = append(a.parts[id], data.Payload...); data.More {
		return
	}
	if a.steady && from < "c" {
		if a.heard[from]++; string(a.parts[id]) != string(nth(a.heard[from])) || data.Seq != 2*a.heard[from] {
			a.Errorf("%s got %s's message %d damaged, or another in its place", a.player, from, a.heard[from])
		}
	}
	delete(a.parts, id)
}

func TestRandomResumptions(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { playResumptions(newRig(t), seed) })
	}
}

func playResumptions(r *rig, seed uint64) {
	var actors []*actor
	for _, player := range []string{"a", "b", "fickle", "liar", "old"} {
		own := *r // each has its own clock, so that they can run side by side
		actors = append(actors, newActor(&own, player, seed))
	}
	if seed%4 == 0 {
		var running sync.WaitGroup
		for _, a := range actors {
			running.Go(func() {
				for range 600 {
					a.step()
				}
			})
		}
		running.Wait()
	} else {
		for random, n := rand.New(rand.NewPCG(seed, 0)), 0; n < 3000 && !r.Failed(); n++ {
			pick(random, actors).step()
		}
	}
	a, b, end := actors[0], actors[1], r.now.Add(time.Hour)
	for _, other := range actors[2:] {
		other.conn.Close(other.now, pipe.ErrConnectionLost)
	}
	a.reconnect()
	b.reconnect()
	for r.hub.Expire(end); a.take(unlimited)+b.take(unlimited) > 0; {
	}
	a.now = end.Add(time.Second) // for the last Ack, which any actor's clock may have set
	if a.take(unlimited); a.heard["b"] != b.sent || b.heard["a"] != a.sent || a.confirmed != a.sent || a.sent == 0 || len(a.roster) != 1 {
		r.Errorf("a sent %d, had %d confirmed, heard %v and knows %v; b sent %d and heard %v", a.sent, a.confirmed, a.heard, a.roster, b.sent, b.heard)
	}
	a.conn.Close(end, pipe.ErrConnectionLost)
	b.conn.Close(end, pipe.ErrLeft)
	if r.hub.Expire(end.Add(DefaultHold)); r.hub.Queued() != 0 || len(r.hub.matches)+len(r.hub.bySecret)+r.hub.away.Len() > 0 {
		r.Errorf("%d bytes and %d matches are left", r.hub.Queued(), len(r.hub.matches))
	}
}
