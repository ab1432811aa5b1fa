// Package files sends files between the members of a pipe, on streams. A file is checked against its hash before
// it gets its name, overwrites nothing, and resumes after a reconnection or a restart of either process.
//
// One member calls [Send]. The other hands each stream labelled [Label] to [Folder.Receive].
package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"time"

	"github.com/culvert/culvert/pipe"
)

const (
	// Label marks the streams that carry files.
	Label = "culvert.file"
	// MaxMetadataSize bounds [Offer.Metadata], in bytes.
	MaxMetadataSize = 4096
)

// Why a transfer fails, on both sides. So do [pipe.ErrRefused], [pipe.ErrTooLarge] and [pipe.ErrTimeout], and the
// sender gets [pipe.ErrNoSuchMember] for an absent receiver. [pipe.ErrReplaced] means that the same sender offered the
// file again, and that offer took over. Test with [errors.Is].
const (
	ErrCanceled      pipe.Reason = "canceled"       // the other member's context ended
	ErrWrongHash     pipe.Reason = "wrong_hash"     // what came is not what was offered
	ErrSourceChanged pipe.Reason = "source_changed" // the file was written to while it was being sent
	ErrDiskFull      pipe.Reason = "disk_full"      // the file would leave the receiver too little room
	ErrStorage       pipe.Reason = "storage_failed" // a disk failed in any other way
)

// ErrInterrupted comes from [Folder.Receive], beside the reason, when the sender may well offer the file again.
var ErrInterrupted = errors.New("interrupted")

// Offer describes a file before any of it is sent.
type Offer struct {
	// From is the sender, as the relay verified it.
	From string
	// Name is the sender's name for the file, made safe as a file name on every system.
	Name   string
	Size   int64
	SHA256 [sha256.Size]byte
	// Metadata is the sending game's own. Nobody has checked what it holds.
	Metadata []byte
}

// Progress says how much of a file the receiver has.
type Progress struct {
	// Player is the member at the other end.
	Player string
	Name   string
	// Done includes Resumed, which is what the receiver had when this try began.
	Resumed, Done, Size int64
}

const (
	chunkSize = 64 << 10
	// silenceLimit is how long a peer may say nothing. The receiver speaks every heartbeatInterval, even while it is
	// deciding or hashing.
	silenceLimit      = 30 * time.Second
	heartbeatInterval = 5 * time.Second
	progressInterval  = 100 * time.Millisecond
)

// hashInto feeds a reader to a hash, and can be stopped part-way.
func hashInto(ctx context.Context, hash io.Writer, r io.Reader) (total int64, err error) {
	chunk := make([]byte, chunkSize)
	for ctx.Err() == nil {
		n, err := r.Read(chunk)
		_, _ = hash.Write(chunk[:n]) // a hash never fails
		if total += int64(n); errors.Is(err, io.EOF) {
			return total, nil
		} else if err != nil {
			return total, err
		}
	}
	return total, context.Cause(ctx)
}
