package hub

import (
	"errors"
	"fmt"
	"testing"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// sharing has alice open a stream to each of several others, who accept it as stream 2.
func sharing(r *rig, count int) (alice *wire, others []*wire, part frame.SharedData) {
	alice, part.Payload = r.connect("alice").join("files"), make([]byte, frame.MaxPartSize-frame.PartOverhead)
	for i := range uint64(count) {
		other := r.connect(fmt.Sprint("player", i)).join("files")
		alice.send(frame.StreamOpen{Channel: 1, Stream: 2*i + 1, Member: i + 2, Label: "map"})
		other.read(unlimited)
		other.send(frame.Stream{Type: frame.TypeStreamAccept, Stream: 2})
		other.send(frame.Stream{Type: frame.TypeStreamCredit, Stream: 2, Credit: 1 << 20})
		others, part.Streams = append(others, other), append(part.Streams, 2*i+1)
	}
	alice.read(unlimited)
	return alice, others, part
}

func TestSharedDataIsHeldOnceAndCreditedToEachStream(t *testing.T) {
	alice, others, part := sharing(newRig(t), 39)
	for range streamShare / frame.MaxPartSize {
		alice.send(part)
	}
	if held := alice.conn.sent.Held(); held > streamShare*3/2 {
		t.Errorf("the hub holds %d bytes for %d of data", held, streamShare)
	}
	others[1].read(unlimited)
	credit := map[uint64]uint64{}
	for _, f := range alice.read(unlimited) {
		granted := must(frame.ParseStream(f))
		credit[granted.Stream] += granted.Credit
	}
	if len(credit) != 1 || credit[3] != streamShare {
		t.Errorf("only stream 3 was read, and the credit is %v", credit)
	}
	if err := alice.try(part); !errors.Is(err, pipe.ErrProtocol) {
		t.Errorf("data beyond the other streams' credit: %v", err)
	}
}

func TestSharedDataStaysInOnePipe(t *testing.T) {
	r := newRig(t)
	alice, _, part := sharing(r, 1)
	alice.join("other")
	bob := r.connect("bob").join("other")
	alice.send(frame.StreamOpen{Channel: 2, Stream: 3, Member: 2, Label: "map"})
	bob.send(frame.Stream{Type: frame.TypeStreamAccept, Stream: 2})
	part.Streams = append(part.Streams, 3)
	if err := alice.try(part); !errors.Is(err, pipe.ErrProtocol) {
		t.Fatalf("got %v", err)
	}
}
