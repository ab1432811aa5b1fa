package files

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

// docs/file-protocol.md describes the bytes.

const (
	wireVersion = 1
	// maxFileSize is the largest integer that JavaScript holds exactly.
	maxFileSize = 1<<53 - 1
	maxNameSize = 1024 // 255 UTF-16 units, as Windows allows, fit
)

type offerHeader struct {
	Size                   uint64
	SHA256                 [32]byte
	NameSize, MetadataSize uint16
}

func appendOffer(b []byte, o Offer) []byte {
	header := offerHeader{uint64(o.Size), o.SHA256, uint16(len(o.Name)), uint16(len(o.Metadata))}
	b, _ = binary.Append(append(b, wireVersion), binary.BigEndian, header) // its size is fixed
	return append(append(b, o.Name...), o.Metadata...)
}

// readOffer returns the name as it was sent.
func readOffer(r io.Reader) (Offer, error) {
	var version [1]byte
	if _, err := io.ReadFull(r, version[:]); err != nil {
		return Offer{}, err
	}
	if version[0] != wireVersion {
		return Offer{}, pipe.ErrUnsupportedVersion.Errorf("the receiver takes offers of version %d, not %d",
			wireVersion, version[0])
	}
	var h offerHeader
	if err := binary.Read(r, binary.BigEndian, &h); err != nil {
		return Offer{}, err
	}
	if h.Size > maxFileSize || h.NameSize == 0 || h.NameSize > maxNameSize || h.MetadataSize > MaxMetadataSize {
		return Offer{}, pipe.ErrProtocol.Errorf("the offer's size, name or metadata is out of bounds")
	}
	rest := make([]byte, h.NameSize+h.MetadataSize)
	if _, err := io.ReadFull(r, rest); err != nil {
		return Offer{}, err
	}
	return Offer{Name: string(rest[:h.NameSize]), Size: int64(h.Size), SHA256: h.SHA256, Metadata: rest[h.NameSize:]}, nil
}

// reply is all that a receiver ever writes.
type reply struct {
	Kind  uint8
	Count uint64
}

const (
	replyProgress = iota + 1 // Count bytes are stored
	replyStart               // send from byte Count
	replySaved               // the file has its name
)

func writeReply(s *sdk.Stream, kind uint8, count int64) error {
	_ = s.SetWriteDeadline(time.Now().Add(silenceLimit))
	b, _ := binary.Append(nil, binary.BigEndian, reply{kind, uint64(count)}) // its size is fixed
	_, err := s.Write(b)
	return streamError(err)
}

func readReply(s *sdk.Stream) (r reply, err error) {
	_ = s.SetReadDeadline(time.Now().Add(silenceLimit))
	err = binary.Read(s, binary.BigEndian, &r)
	return r, streamError(err)
}

// wireReasons are all that a peer may claim. It cannot pass for the relay by saying "kicked".
var wireReasons = []pipe.Reason{
	ErrCanceled, ErrWrongHash, ErrSourceChanged, ErrDiskFull, ErrStorage,
	pipe.ErrRefused, pipe.ErrTooLarge, pipe.ErrTimeout, pipe.ErrReplaced, pipe.ErrProtocol, pipe.ErrUnsupportedVersion,
	pipe.ErrMoved,
}

// abort ends a stream, and tells the other member why. The text of a disk's error has local paths, and stays here.
func abort(s *sdk.Stream, cause error) {
	reason, message := ErrCanceled, "the other member stopped the transfer"
	if known, ok := errors.AsType[*pipe.Error](cause); ok {
		reason, message = known.Reason, known.Message
	}
	s.Refuse(string(reason) + ": " + message)
}

// withPrivateCause ends with its parent but hides why: an errgroup's cause is another transfer's error, which
// abort would send to this one's member.
func withPrivateCause(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	unhook := context.AfterFunc(parent, func() { cancel(parent.Err()) })
	return ctx, func(cause error) {
		unhook()
		cancel(cause)
	}
}

// streamError gives a failure of the stream the reason that abort sent, or one of its own.
func streamError(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errSilent
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return pipe.ErrProtocol.Errorf("the stream ended before the transfer did")
	}
	if refusal, ok := errors.AsType[*pipe.Error](err); ok && refusal.Reason == pipe.ErrRefused {
		if code, message, _ := strings.Cut(refusal.Message, ": "); slices.Contains(wireReasons, pipe.Reason(code)) {
			return &pipe.Error{Reason: pipe.Reason(code), Message: message, Remote: true}
		}
	}
	return err
}

var errSilent = pipe.ErrTimeout.Errorf("the transfer was silent for %v", silenceLimit)

// isOutage reports whether an error is the network's or an absence, rather than somebody's decision.
func isOutage(err error) bool {
	switch reason := pipe.ReasonOf(err); reason {
	case pipe.ErrTimeout, pipe.ErrMoved:
		return true
	case "", pipe.ErrNotPermitted, pipe.ErrStreamClosed:
		return false
	default:
		return !slices.Contains(wireReasons, reason)
	}
}
