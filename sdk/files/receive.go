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

	"github.com/culvert/culvert/internal/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

// lockRetryInterval spaces tries for a partial file that another process is filling.
const lockRetryInterval = 250 * time.Millisecond

// ReceiveOptions adjust [Folder.Receive]. The zero value takes any file.
type ReceiveOptions struct {
	// MaxSize is the largest file to take, in bytes. Zero is no limit.
	MaxSize int64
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
	// Existed is set when the folder had the file already, and nothing was transferred.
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
	r.folder.sweep(time.Now())
	defer r.folder.claim(partialName(r.Offer), cancel)()
	name, p, err := r.findCopyOrPartial(ctx)
	if err != nil {
		return err
	}
	if r.Existed = p == nil; !r.Existed {
		defer p.Close()
		if err = r.fill(ctx, p); err == nil {
			name, err = r.folder.publish(ctx, p, r.Offer)
		}
		if err != nil {
			if spoilsPartial(err) {
				p.discard()
			}
			return err
		}
	}
	r.Path = filepath.Join(r.folder.root.Name(), name)
	return nil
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
	offer.From, offer.Name = r.From, safeName(offer.Name)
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

func (r *receiver) findCopyOrPartial(ctx context.Context) (copyName string, p *partial, err error) {
	for {
		if name, found := r.folder.findCopy(ctx, r.Offer); found {
			return name, nil, nil
		}
		switch p, err := openPartial(r.folder.root, partialName(r.Offer)); {
		case err == nil:
			return "", p, nil
		case !errors.Is(err, errLocked):
			return "", nil, diskError(err)
		}
		if err := wait.Sleep(ctx, lockRetryInterval); err != nil {
			return "", nil, err
		}
	}
}

// fill returns nil once the partial file is whole, right and on the disk.
func (r *receiver) fill(ctx context.Context, p *partial) (err error) {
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
	if err := r.copyRest(p, hash); err != nil {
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
func (r *receiver) copyRest(p *partial, hash hash.Hash) error {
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
		if _, err := p.Write(chunk[:n]); err != nil {
			return diskError(err)
		}
		hash.Write(chunk[:n])
		r.stored.Add(int64(n))
	}
}
