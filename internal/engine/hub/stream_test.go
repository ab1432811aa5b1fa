package hub

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

var done = &pipe.Error{Reason: pipe.ErrStreamClosed}

// streaming has alice open stream 1 to bob, who accepts it as stream 2.
func streaming(t *testing.T) (alice, bob *wire) {
	r := newRig(t)
	alice, bob = r.connect("alice").join("files"), r.connect("bob").join("files")
	alice.send(frame.StreamOpen{Channel: 1, Stream: 1, Member: 2, Label: "map"})
	bob.read(unlimited)
	bob.send(frame.Stream{Type: frame.TypeStreamAccept, Stream: 2})
	return alice, bob
}

func TestRelayHoldsAFixedAmountOfAStream(t *testing.T) {
	alice, _ := streaming(t)
	part := frame.Stream{Type: frame.TypeStreamData, Stream: 1, Payload: make([]byte, 1024-frame.PartOverhead)}
	for range streamShare / 1024 {
		alice.send(part)
	}
	if err := alice.try(part); !errors.Is(err, pipe.ErrProtocol) {
		t.Fatalf("got %v", err)
	}
}

func TestStreamFramesOutOfPlace(t *testing.T) {
	end := frame.Stream{Type: frame.TypeStreamEnd, Stream: 1}
	for name, frames := range map[string][]frame.Appender{
		"an even number":            {frame.StreamOpen{Channel: 1, Stream: 4, Member: 2, Label: "map"}},
		"a number in use":           {frame.StreamOpen{Channel: 1, Stream: 1, Member: 2, Label: "map"}},
		"accepting one's own":       {frame.Stream{Type: frame.TypeStreamAccept, Stream: 1}},
		"data after the end":        {end, frame.Stream{Type: frame.TypeStreamData, Stream: 1}},
		"shared data after the end": {end, frame.SharedData{Streams: []uint64{1, 9}}},
		"data before the accept": {
			frame.StreamOpen{Channel: 1, Stream: 3, Member: 2, Label: "map"}, frame.Stream{Type: frame.TypeStreamData, Stream: 3},
		},
	} {
		alice, _ := streaming(t)
		var err error
		for _, f := range frames {
			err = alice.try(f)
		}
		if !errors.Is(err, pipe.ErrProtocol) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOpeningAndClosingStreamsFloodsNobody(t *testing.T) {
	alice, bob := streaming(t)
	bob.read(unlimited)
	for range 10_000 {
		alice.send(frame.StreamOpen{Channel: 1, Stream: 3, Member: 2, Label: "map"})
		alice.send(frame.Stream{Type: frame.TypeStreamClose, Stream: 3, Cause: done})
	}
	if bob.read(outbox.Budget{}); bob.batch.BulkWaits {
		t.Fatal("streams that bob never heard of are still in his outbox")
	}
	if frames := bob.read(unlimited); len(frames) > 0 {
		t.Fatalf("bob was sent %d frames", len(frames))
	}
}

func TestBlockFreesOffersThatWereNeverSent(t *testing.T) {
	r := newRig(t)
	alice, bob := r.connect("alice").join("files"), r.connect("bob").join("files")
	alice.send(frame.StreamOpen{Channel: 1, Stream: 1, Member: 2, Label: "map"})
	if bob.send(frame.Block{Channel: 1, Blocked: true, Player: "alice"}); len(bob.conn.streams)+len(alice.conn.streams) > 0 {
		t.Fatal("the stream is still counted")
	}
}

func TestMemberCannotSpeakForTheRelay(t *testing.T) {
	alice, bob := streaming(t)
	alice.send(frame.Stream{Type: frame.TypeStreamClose, Stream: 1, Cause: &pipe.Error{Reason: pipe.ErrKicked}})
	bob.wantLast(frame.TypeStreamClose, pipe.ErrStreamClosed)
}

// TestRandomStreamsLeaveNothingBehind sends any stream frame at any time, and closes whoever breaks a rule.
func TestRandomStreamsLeaveNothingBehind(t *testing.T) {
	for seed := range uint64(20) {
		r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
		var wires []*wire
		var ends []*streamEnd
		for range 3000 {
			if len(wires) < 3 {
				r.now = r.now.Add(joinInterval)
				wires = append(wires, r.connect(pick(random, []string{"a", "b", "c", "d", "e"})).join("files"))
			}
			w, id := pick(random, wires), uint64(1+random.IntN(6))
			if e := w.conn.stream(id); e != nil && !slices.Contains(ends, e) {
				ends = append(ends, e)
			}
			other := pick(random, wires).conn.member(1)
			if other == nil || w.try(randomStreamFrame(random, w.conn.stream(id), id, other)) != nil || w.conn.member(1) == nil {
				w.conn.Close(r.now, pipe.ErrProtocol)
				wires = slices.DeleteFunc(wires, func(left *wire) bool { return left == w })
			}
			w.read(outbox.Budget{Bulk: random.IntN(3000)})
		}
		for _, w := range wires {
			w.conn.Close(r.now, pipe.ErrLeft)
		}
		for _, e := range ends {
			if conn := e.member.conn; e.meter.held != 0 || len(conn.streams) > 0 || conn.opened.Load() != 0 {
				t.Fatalf("seed %d: %d bytes and %d streams are left", seed, e.meter.held, len(conn.streams))
			}
		}
		for _, e := range ends {
			if held := e.member.conn.sent.Held(); held != 0 {
				t.Fatalf("seed %d: %d bytes of memory are still charged", seed, held)
			}
		}
		if len(ends) < 50 {
			t.Fatalf("seed %d made only %d streams", seed, len(ends))
		}
	}
}

func randomStreamFrame(random *rand.Rand, e *streamEnd, id uint64, other *member) frame.Appender {
	switch op := random.IntN(20); {
	case op == 0:
		return frame.Block{Channel: 1, Blocked: random.IntN(4) == 0, Player: other.Player}
	case e == nil:
		return frame.StreamOpen{Channel: 1, Stream: id | 1, Member: other.number, Label: "map"}
	case op < 3:
		return frame.Stream{Type: frame.TypeStreamClose, Stream: id, Cause: done}
	case !e.accepted && !e.opener:
		return frame.Stream{Type: frame.TypeStreamAccept, Stream: id}
	case op < 6 || !e.accepted || e.ended:
		return frame.Stream{Type: frame.TypeStreamCredit, Stream: id, Credit: uint64(random.IntN(5000))}
	case op < 8:
		return frame.Stream{Type: frame.TypeStreamEnd, Stream: id}
	case op < 14:
		shared := frame.SharedData{Payload: make([]byte, random.IntN(3000))}
		for other := range uint64(7) {
			if end := e.member.conn.stream(other); end == nil || end.accepted && !end.ended || random.IntN(20) == 0 {
				shared.Streams = append(shared.Streams, other)
			}
		}
		return shared
	}
	return frame.Stream{Type: frame.TypeStreamData, Stream: id, Payload: make([]byte, random.IntN(3000))}
}

func TestLargeMessagesAreJoinedAndBounded(t *testing.T) {
	r := newRig(t)
	alice, bob := r.connect("alice").join("camera"), r.connect("bob").join("camera")
	bob.read(unlimited)
	part := func(seq uint64, more bool, payload []byte) {
		alice.send(&frame.Data{Channel: 1, Delivery: pipe.Sequenced, Large: true, More: more, Seq: seq, Payload: payload})
	}
	part(1, true, []byte("abandoned"))
	part(2, true, []byte("who"))
	part(2, false, []byte("le"))
	if frames := bob.read(unlimited); len(frames) != 1 || string(must(frame.ParseData(frames[0].Body)).Payload) != "whole" {
		t.Fatalf("got %q", frames)
	}

	for range 1000 {
		part(3, true, make([]byte, frame.MaxPartSize))
	}
	part(3, false, nil)
	alice.wantLast(frame.TypeRefused, pipe.ErrTooLarge)
	if frames := bob.read(unlimited); len(frames) > 0 {
		t.Fatalf("%d frames of a message that is too large were passed on", len(frames))
	}
}
