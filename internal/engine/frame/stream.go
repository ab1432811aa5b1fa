package frame

import (
	"encoding/binary"

	"github.com/culvert/culvert/pipe"
)

// StreamOpen starts a byte stream between two members. A client numbers the streams that it opens with odd
// numbers, and the relay those it passes on with even ones.
type StreamOpen struct {
	Channel, Stream uint64
	// Member is the one to reach on the way to the relay, and the opener on the way out.
	Member uint64
	Label  string
}

func (f StreamOpen) Append(b []byte) []byte {
	return begin(b, TypeStreamOpen).uint(f.Channel).uint(f.Stream).uint(f.Member).string(f.Label).end()
}

// ParseStreamOpen parses a StreamOpen's body.
func ParseStreamOpen(body []byte) (StreamOpen, error) {
	r := reader{rest: body}
	f := StreamOpen{Channel: r.uint(), Stream: r.uint(), Member: r.uint(), Label: r.name()}
	return f, r.err("StreamOpen")
}

// Stream is any other frame of a stream. Its type says which of the fields it has.
type Stream struct {
	Type    Type
	Stream  uint64
	Payload []byte      // of StreamData
	Credit  uint64      // of StreamCredit
	Cause   *pipe.Error // of StreamClose
}

// OfStream reports whether [ParseStream] reads the type.
func (t Type) OfStream() bool { return TypeStreamAccept <= t && t <= TypeStreamClose }

func (f Stream) Append(b []byte) []byte {
	if f.Type == TypeStreamData { // its length is known, so its payload need not be moved to make room for that
		b = binary.AppendUvarint(append(b, byte(f.Type)), uint64(uintSize(f.Stream)+len(f.Payload)))
		return append(binary.AppendUvarint(b, f.Stream), f.Payload...)
	}
	w := begin(b, f.Type).uint(f.Stream)
	switch f.Type {
	case TypeStreamCredit:
		w = w.uint(f.Credit)
	case TypeStreamClose:
		w = w.cause(f.Cause)
	}
	return w.end()
}

// ParseStream parses a frame for which [Type.OfStream] holds.
func ParseStream(from Frame) (Stream, error) {
	r := reader{rest: from.Body}
	f := Stream{Type: from.Type, Stream: r.uint()}
	switch f.Type {
	case TypeStreamData:
		if f.Payload = r.rest; len(f.Payload) > MaxPartSize {
			r.fail()
		}
	case TypeStreamCredit:
		f.Credit = r.uint()
	case TypeStreamClose:
		f.Cause = r.cause()
	}
	return f, r.err("stream")
}

// MaxSharedStreams bounds the list of a SharedData.
const MaxSharedStreams = 64

// SharedData is StreamData for several of a client's streams in one pipe. Their numbers rise.
type SharedData struct {
	Streams []uint64
	Payload []byte
}

func (f SharedData) Append(b []byte) []byte {
	w := begin(b, TypeSharedData).uint(uint64(len(f.Streams)))
	for _, stream := range f.Streams {
		w = w.uint(stream)
	}
	w.buf = append(w.buf, f.Payload...)
	return w.end()
}

// ParseSharedData parses a SharedData's body.
func ParseSharedData(body []byte) (SharedData, error) {
	r := reader{rest: body}
	count := r.uint()
	if count == 0 || count > MaxSharedStreams {
		return SharedData{}, pipe.ErrProtocol.Errorf("SharedData lists 1 to %d streams, not %d", MaxSharedStreams, count)
	}
	f := SharedData{Streams: make([]uint64, count)}
	for i := range f.Streams {
		if f.Streams[i] = r.uint(); i > 0 && f.Streams[i] <= f.Streams[i-1] {
			r.fail()
		}
	}
	if f.Payload = r.rest; len(f.Payload) > MaxPartSize {
		r.fail()
	}
	return f, r.err("SharedData")
}
