package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

// lockRetryInterval spaces tries for a partial file that another process is filling.
const lockRetryInterval = 250 * time.Millisecond

// ReceiveOptions adjust [Folder.Receive]. The zero value takes any file that the disk has room for.
type ReceiveOptions struct {
	// MaxSize is the largest file to take, in bytes. Zero is no limit.
	MaxSize int64
	// KeepFree is how many bytes of the disk to leave free. An offer that would take them, counting the transfers
	// under way, gets [ErrDiskFull]. The default is a tenth of the disk, up to 1 GiB.
	KeepFree int64
	// Accept refuses an offer by returning an error, whose text the sender gets with [pipe.ErrRefused]. It may take
	// its time, but must return when ctx ends. It is asked again when a transfer resumes.
	Accept func(ctx context.Context, offer Offer) error
	// Progress is called as the data starts and ends, and up to ten times a second in between.
	Progress func(Progress)
}

// Received is the outcome of [Folder.Receive]. After an error, it has as much of the offer as is known.
type Received struct {
	Offer
	// Path is where the file is. It has a numbered name if another file had the offered one.
	Path string
	// Existed is set when this sender had delivered the file already, and nothing was transferred.
	Existed bool
}

// Receive takes the file that an [sdk.EventStream] labelled [Label] offers, and closes the stream. It returns when
// the transfer ends, so call it on a goroutine other than the one that takes events. Ending ctx cancels the transfer.
//
// After [ErrInterrupted] the rest of the file may come on a new stream.
func (f *Folder) Receive(ctx context.Context, stream *sdk.Stream, options ReceiveOptions) (Received, error) {
	r := &receiver{ReceiveOptions: options, folder: f, stream: stream}
	r.From = stream.Player()
	if stream.Label() != Label {
		stream.Refuse("that member takes only files")
		return r.Received, pipe.ErrRefused.Errorf("the stream is labelled %q, and a file's is %q", stream.Label(), Label)
	}
	ctx, cancel := withPrivateCause(ctx)
	defer cancel(nil)
	err := streamError(stream.Accept())
	if err == nil {
		var reporting sync.WaitGroup
		done := make(chan struct{})
		reporting.Go(func() { r.report(ctx, cancel, done) })
		err = r.receive(ctx, cancel)
		close(done)
		reporting.Wait()
	}
	if err == nil {
		_ = writeReply(stream, replySaved, r.Size) // a sender that misses this offers again, and is told then
		return r.Received, stream.Close()
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	abort(stream, err)
	if r.expectsAnotherOffer(err) {
		err = fmt.Errorf("%w: %w", ErrInterrupted, err)
	}
	return r.Received, err
}

// receiver is one call of Receive.
type receiver struct {
	ReceiveOptions
	Received
	folder  *Folder
	stream  *sdk.Stream
	key     string // see transferKey
	resumed int64
	stored  atomic.Int64 // read by report
}

func (r *receiver) expectsAnotherOffer(err error) bool {
	switch pipe.ReasonOf(err) {
	case ErrCanceled, ErrSourceChanged, pipe.ErrReplaced:
		return true
	case ErrWrongHash:
		return r.resumed > 0
	}
	return isOutage(err)
}

// report tells the sender how much is stored, and so that this member is alive. It also passes ctx's end on to
// the stream, and the stream's end on to ctx.
func (r *receiver) report(ctx context.Context, cancel context.CancelCauseFunc, done <-chan struct{}) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	told, toldAt := int64(0), time.Now()
	for {
		select {
		case <-done:
			return
		case <-ctx.Done():
			abort(r.stream, context.Cause(ctx))
			return
		case now := <-ticker.C:
			if stored := r.stored.Load(); stored != told || now.Sub(toldAt) >= heartbeatInterval {
				told, toldAt = stored, now
				if err := writeReply(r.stream, replyProgress, stored); err != nil {
					cancel(err)
				}
			}
		}
	}
}

func (r *receiver) receive(ctx context.Context, cancel context.CancelCauseFunc) error {
	if err := r.consider(ctx); err != nil {
		return err
	}
	release := r.folder.claim(partialName(r.key), cancel)
	name, err := r.findOrDownload(ctx)
	if release(); err != nil {
		r.folder.tidy(r.KeepFree)
		return err
	}
	r.Path = filepath.Join(r.folder.root.Name(), name)
	return nil
}

func (r *receiver) findOrDownload(ctx context.Context) (name string, err error) {
	// The lock comes first, since another process that holds it may be about to save this very file.
	p, err := awaitLocked(ctx, r.folder.root, partialName(r.key), lockRetryInterval)
	if err != nil {
		return "", err
	}
	defer p.Close()
	if name, r.Existed = r.folder.findDelivered(ctx, r.key, r.Offer); r.Existed {
		p.discard()
		return name, nil
	}
	room, err := r.folder.reserve(ctx, p, r.Size, r.KeepFree)
	if err != nil {
		p.discardIfEmpty()
		return "", err
	}
	err = r.fill(ctx, p, room)
	if room.release(); err == nil {
		name, err = r.folder.publish(ctx, p, r.key, r.Name)
	}
	if spoilsPartial(err) {
		p.discard()
	} else if err != nil {
		p.discardIfEmpty()
	}
	return name, err
}

// spoilsPartial includes a full disk, which is not to be left full.
func spoilsPartial(err error) bool {
	return errors.Is(err, ErrWrongHash) || errors.Is(err, ErrSourceChanged) || errors.Is(err, ErrDiskFull)
}

// consider reads the offer, and returns nil if it is wanted.
func (r *receiver) consider(ctx context.Context) error {
	_ = r.stream.SetReadDeadline(time.Now().Add(silenceLimit))
	offer, err := readOffer(r.stream)
	if err != nil {
		return streamError(err)
	}
	offer.From = r.From
	r.key, offer.Name = transferKey(offer), safeName(offer.Name)
	r.Offer = offer
	if r.MaxSize > 0 && offer.Size > r.MaxSize {
		return pipe.ErrTooLarge.Errorf("the file has %d bytes, and the receiver's limit is %d", offer.Size, r.MaxSize)
	}
	if r.Accept != nil {
		if err := r.Accept(ctx, offer); err != nil {
			return pipe.ErrRefused.Errorf("%.200s", err)
		}
	}
	return writeReply(r.stream, replyProgress, 0) // fails if the stream died meanwhile, so it evicts no successor
}

// fill returns nil once the partial file is whole, right and on the disk.
func (r *receiver) fill(ctx context.Context, p *lockedFile, room *reservation) (err error) {
	hash := sha256.New()
	if r.resumed, err = hashInto(ctx, hash, io.LimitReader(p, r.Size)); err != nil {
		return diskError(err)
	}
	if err := p.Truncate(r.resumed); err != nil {
		return diskError(err)
	}
	r.stored.Store(r.resumed)
	if err := writeReply(r.stream, replyStart, r.resumed); err != nil {
		return err
	}
	if err := r.copyRest(ctx, p, room, hash); err != nil {
		return err
	}
	if [sha256.Size]byte(hash.Sum(nil)) != r.SHA256 {
		return ErrWrongHash.Errorf("the data does not have the offered SHA-256, and was discarded")
	}
	if err := p.Sync(); err != nil {
		return diskError(err)
	}
	return nil
}

// copyRest reads to the stream's end, which is the sender's word that the source stayed the same.
func (r *receiver) copyRest(ctx context.Context, p *lockedFile, room *reservation, hash hash.Hash) error {
	chunk := make([]byte, chunkSize)
	var shownAt time.Time
	for {
		stored := r.stored.Load()
		if r.Progress != nil && (stored == r.Size || time.Since(shownAt) >= progressInterval) {
			r.Progress(Progress{Player: r.From, Name: r.Name, Resumed: r.resumed, Done: stored, Size: r.Size})
			shownAt = time.Now()
		}
		_ = r.stream.SetReadDeadline(time.Now().Add(silenceLimit))
		n, err := r.stream.Read(chunk)
		switch {
		case errors.Is(err, io.EOF) && stored == r.Size:
			return nil
		case err != nil:
			return streamError(err)
		case int64(n) > r.Size-stored:
			p.discard()
			return pipe.ErrProtocol.Errorf("more came than the %d bytes offered", r.Size)
		}
		if err := room.take(ctx, int64(n), r.Size-stored); err != nil {
			return err
		}
		if _, err := p.Write(chunk[:n]); err != nil {
			return diskError(err)
		}
		hash.Write(chunk[:n])
		r.stored.Add(int64(n))
	}
}
