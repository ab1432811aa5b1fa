// Package frame is the pipe protocol's wire format, as docs/pipe-protocol.md describes it.
//
// Each frame is a struct with an Append method and a Parse function. Parsing borrows from its input, except
// for strings. Bytes after a control frame's known fields are ignored, which is how fields get added.
package frame

import (
	"encoding/binary"
	"io"
	"slices"

	"github.com/culvert/culvert/pipe"
)

// Version is the newest protocol version that this package speaks, and MinVersion the oldest.
const (
	Version    = 1
	MinVersion = 1
)

const (
	// MaxBodySize bounds every frame, known or not, so that a reader's buffer is bounded too.
	MaxBodySize = 32 << 10
	// maxLengthSize is the longest spelling of a body's length.
	maxLengthSize = 3
	// MaxDatagramFill is how much of a datagram frames may take. The rest is for the envelope of a sealed one.
	MaxDatagramFill = 1100 - 32
)

// Type is a frame's first byte. A receiver skips the types it does not know.
type Type uint8

// The frames of a connection, of its sealed path, of a pipe's membership, of a pipe's data, of a stream, and of direct paths.
const (
	TypeHello   Type = 0x01
	TypeWelcome Type = 0x02
	TypeClose   Type = 0x03
	TypePing    Type = 0x04
	TypePong    Type = 0x05

	TypePathKeys  Type = 0x06
	TypeChallenge Type = 0x07
	TypeWake      Type = 0x08

	TypeJoin         Type = 0x10
	TypeJoined       Type = 0x11
	TypeLeave        Type = 0x12
	TypeEnded        Type = 0x13
	TypeMemberJoined Type = 0x14
	TypeMemberLeft   Type = 0x15
	TypeCredit       Type = 0x16
	TypeBlock        Type = 0x17
	TypeRefused      Type = 0x18
	TypePermitted    Type = 0x19
	TypeMemberAway   Type = 0x1a
	TypeAck          Type = 0x1b
	TypeMoving       Type = 0x1c
	TypeHearing      Type = 0x1d

	TypeData Type = 0x20

	TypeStreamOpen   Type = 0x30
	TypeStreamAccept Type = 0x31
	TypeStreamData   Type = 0x32
	TypeStreamCredit Type = 0x33
	TypeStreamEnd    Type = 0x34
	TypeStreamClose  Type = 0x35
	TypeSharedData   Type = 0x36

	TypePair       Type = 0x40
	TypeSignal     Type = 0x41
	TypePathReport Type = 0x42
)

// Known reports whether this version defines the type.
func (t Type) Known() bool {
	return TypeHello <= t && t <= TypeWake || TypeJoin <= t && t <= TypeHearing || t == TypeData ||
		TypeStreamOpen <= t && t <= TypeSharedData || TypePair <= t && t <= TypePathReport
}

// Frame is one frame whose body has not been parsed.
type Frame struct {
	Type Type
	Body []byte
}

// Appender is any parsed frame.
type Appender interface {
	// Append adds the whole frame to b.
	Append(b []byte) []byte
}

// Next splits off the first frame of b. It returns [io.ErrUnexpectedEOF] if b ends before the frame does.
func Next(b []byte) (f Frame, rest []byte, err error) {
	if len(b) < 2 {
		return Frame{}, b, io.ErrUnexpectedEOF
	}
	length, n := binary.Uvarint(b[1:min(len(b), 1+maxLengthSize)])
	switch {
	case length > MaxBodySize || n == 0 && len(b) > maxLengthSize:
		return Frame{}, b, pipe.ErrProtocol.Errorf("frame %#02x is over the limit of %d bytes", b[0], MaxBodySize)
	case n == 0 || len(b) < 1+n+int(length):
		return Frame{}, b, io.ErrUnexpectedEOF
	}
	end := 1 + n + int(length)
	return Frame{Type: Type(b[0]), Body: b[1+n : end : end]}, b[end:], nil
}

// AllowedInDatagram reports whether the frame may arrive outside the ordered stream.
func (f Frame) AllowedInDatagram() bool {
	if f.Type != TypeData {
		return !f.Type.Known()
	}
	r := reader{rest: f.Body}
	r.uint()
	flags := r.uint()
	return pipe.Delivery(flags&flagDelivery) != pipe.Reliable && flags&flagLarge == 0
}

// writer builds a control frame at the end of a buffer.
type writer struct {
	buf  []byte
	body int // where the body starts
}

func begin(b []byte, t Type) writer { return writer{buf: append(b, byte(t)), body: len(b) + 1} }

func (w writer) uint(v uint64) writer {
	w.buf = binary.AppendUvarint(w.buf, v)
	return w
}

func (w writer) flag(set bool) writer { return w.uint(bit(set, 1)) }

// zeroIf stands in for a group of fields that is absent, when later ones are not.
func (w writer) zeroIf(absent bool) writer {
	if absent {
		return w.uint(0)
	}
	return w
}

func (w writer) raw(b []byte) writer {
	w.buf = append(w.buf, b...)
	return w
}

func (w writer) string(s string) writer {
	w = w.uint(uint64(len(s)))
	w.buf = append(w.buf, s...)
	return w
}

func (w writer) end() []byte {
	var length [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(length[:], uint64(len(w.buf)-w.body))
	return slices.Insert(w.buf, w.body, length[:n]...)
}

func bit(set bool, mask uint64) uint64 {
	if set {
		return mask
	}
	return 0
}

// MaxUint keeps every integer exact in a JavaScript number.
const MaxUint = 1<<53 - 1

// reader takes fields off a body. After one is missing or malformed, all others read as zero.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) fail() { r.rest, r.failed = nil, true }

func (r *reader) uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 || n > 8 || v > MaxUint {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// more reports whether the fields that a capability adds are there.
func (r *reader) more() bool { return len(r.rest) > 0 }

func (r *reader) flag() bool { return r.uint()&1 != 0 }

func (r *reader) raw(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) bytes() []byte { return r.raw(r.uint()) }

func (r *reader) string() string { return string(r.bytes()) }

func (r *reader) name() string {
	name := r.string()
	if pipe.CheckName(name) != nil {
		r.fail()
	}
	return name
}

func (r *reader) metadata() string {
	text := r.string()
	if len(text) > pipe.MaxMetadataSize {
		r.fail()
	}
	return text
}

func (r *reader) err(frame string) error {
	if r.failed {
		return pipe.ErrProtocol.Errorf("malformed %s frame: a field is missing or out of range", frame)
	}
	return nil
}
