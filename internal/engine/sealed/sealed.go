// Package sealed is the envelope of sealed datagrams, as docs/pipe-protocol.md describes it. It allocates nothing for
// a datagram.
package sealed

import (
	"encoding/binary"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/util/replay"
)

// Direction is a datagram's first byte, and the id of its key. Both are in the range that QUIC leaves free.
type Direction byte

// The directions.
const (
	ToRelay  Direction = 0x0e
	ToClient Direction = 0x0f
)

const (
	// headerSize holds the direction, the path id and the counter.
	headerSize = 1 + len(frame.PathID{}) + 8
	// Overhead is what the envelope adds to its frames.
	Overhead = headerSize + tagSize
	// MaxSize is the largest datagram.
	MaxSize = Overhead + frame.MaxDatagramFill
)

// Drop is why a datagram was discarded.
type Drop uint8

// The reasons. None is not one.
const (
	Malformed   Drop = iota // it is too short or too long, or for the other direction
	UnknownPath             // no connection has its path id
	Forged                  // its tag is wrong
	Replayed                // its counter has been seen, or is too old to tell
	Overflow                // it came faster than it could be read
	SendFailed              // the system refused to send it
	None
)

// Names lists the reasons in order.
func (Drop) Names() []string {
	return []string{"malformed", "unknown_path", "forged", "replayed", "overflow", "send_failed"}
}

// PathOf returns the path that a datagram claims to be on, unless it cannot be one in that direction.
func PathOf(datagram []byte, direction Direction) (_ frame.PathID, ok bool) {
	if len(datagram) < Overhead || len(datagram) > MaxSize || Direction(datagram[0]) != direction {
		return frame.PathID{}, false
	}
	return frame.PathID(datagram[1:]), true
}

// Sealer writes one direction of a path. One goroutine at a time may use it.
type Sealer struct {
	aead      aead
	direction Direction
	path      frame.PathID
	counter   uint64 // at a billion datagrams a second, it would repeat after 500 years
}

// NewSealer derives the direction's keys.
func NewSealer(keys frame.PathKeys, direction Direction) *Sealer {
	return &Sealer{aead: derive(keys.Secret[:], uint64(direction)), direction: direction, path: keys.Path}
}

// Seal overwrites buf with the next datagram.
func (s *Sealer) Seal(buf, frames []byte) []byte {
	s.counter++
	buf = append(append(buf[:0], byte(s.direction)), s.path[:]...)
	buf = binary.BigEndian.AppendUint64(buf, s.counter)
	return s.aead.seal(s.counter, append(buf, frames...), headerSize)
}

// Opener reads one direction of a path. One goroutine at a time may use it.
type Opener struct {
	aead      aead
	direction Direction
	path      frame.PathID
	window    replay.Filter
	highest   uint64
}

// NewOpener derives the direction's keys.
func NewOpener(keys frame.PathKeys, direction Direction) *Opener {
	return &Opener{aead: derive(keys.Secret[:], uint64(direction)), direction: direction, path: keys.Path}
}

// Open decrypts a datagram in place, or says why it is dropped. Newest is false for one that another has overtaken.
func (o *Opener) Open(datagram []byte) (frames []byte, newest bool, _ Drop) {
	if path, ok := PathOf(datagram, o.direction); !ok {
		return nil, false, Malformed
	} else if path != o.path {
		return nil, false, UnknownPath
	}
	counter := binary.BigEndian.Uint64(datagram[headerSize-8:])
	frames, authentic := o.aead.open(counter, datagram, headerSize)
	if !authentic {
		return nil, false, Forged
	}
	if !o.window.Accept(counter) {
		return nil, false, Replayed
	}
	newest, o.highest = counter > o.highest, max(o.highest, counter)
	return frames, newest, None
}
