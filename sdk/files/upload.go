package files

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

const (
	// chunksPerCheck spaces the looks at whether the source has changed.
	chunksPerCheck = 16
	// worthMoving is the least that must be left of a file for it to start a new stream on a direct path.
	worthMoving = 2 << 20
)

var errMoving = pipe.ErrMoved.Errorf("the transfer is moving to a direct path")

var errUnanswered = pipe.ErrTimeout.Errorf("the receiver did not answer the offer in %v", silenceLimit)

// try offers one version of the file on one stream, and returns nil once the receiver has saved it.
func (d *delivery) try(ctx context.Context, v *version) (err error) {
	opening, stop := context.WithTimeout(ctx, silenceLimit)
	stream, err := d.pipe.OpenStream(opening, d.player, Label)
	stop()
	if errors.Is(err, context.DeadlineExceeded) {
		return errUnanswered
	} else if err != nil {
		return streamError(err)
	}

	ctx, cancel := withPrivateCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		<-ctx.Done()
		abort(stream, context.Cause(ctx))
	})
	err = d.converse(stream, v, func(offset int64) {
		running.Go(func() {
			if err := d.upload(ctx, stream, v, offset); err != nil {
				cancel(err)
			}
		})
	})
	if err == nil {
		_ = stream.Close() // which makes the abort do nothing
	} else if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel(err)
	return err
}

// converse makes the offer and follows the replies.
func (d *delivery) converse(stream *sdk.Stream, v *version, startUpload func(offset int64)) error {
	size := v.info.Size()
	offer := Offer{Name: d.Name, Size: size, SHA256: v.sha256, Metadata: d.Metadata}
	if _, err := stream.Write(appendOffer(nil, offer)); err != nil {
		return streamError(err)
	}
	for started := false; ; {
		r, err := readReply(stream)
		if err != nil {
			return err
		}
		d.answered = true
		switch {
		case r.Kind < replyProgress || r.Kind > replySaved: // from a later version
			continue
		case r.Count > uint64(size), r.Kind == replyStart && started:
			return pipe.ErrProtocol.Errorf("the receiver's reply is out of place, or beyond the file's end")
		case r.Kind == replyStart:
			started, d.resumed = true, int64(r.Count)
			startUpload(d.resumed)
		}
		if started {
			d.stored = max(d.stored, int64(r.Count))
			d.show(Progress{Player: d.player, Name: d.Name, Resumed: d.resumed, Done: d.stored, Size: size})
		}
		if r.Kind == replySaved {
			return nil
		}
	}
}

func (s *sender) show(p Progress) {
	if s.Progress != nil {
		s.progressMu.Lock()
		defer s.progressMu.Unlock()
		s.Progress(p)
	}
}

// upload returns only the source's errors, and errMoving. A broken stream is for converse to find, after any last reply.
func (d *delivery) upload(ctx context.Context, stream *sdk.Stream, v *version, offset int64) error {
	shared := stream.Share(string(v.sha256[:]), offset)
	if d.gate.arrive(d.player); shared {
		d.gate.wait(ctx, d.sent > 0)
	}
	file, err := os.Open(d.source.path)
	if err != nil {
		return sourceError(err)
	}
	defer file.Close()
	for n := 0; offset < v.info.Size(); n++ {
		if n%chunksPerCheck == 0 {
			if err := d.source.check(v); err != nil {
				return err
			}
		}
		if stream.Path() == sdk.PathRelay && v.info.Size()-offset >= worthMoving && d.hasDirectPath() {
			return errMoving
		}
		chunk, err := v.read(file, offset)
		if err != nil {
			return err
		}
		written, err := stream.Write(chunk)
		offset += int64(written)
		if d.sent += int64(written); err != nil {
			return nil
		}
	}
	if err := d.source.check(v); err != nil {
		return err
	}
	_ = stream.CloseWrite()
	return nil
}

func (d *delivery) hasDirectPath() bool {
	return d.pipe.Self().Permissions.Direct && d.pipe.StatsTo(d.player).Path == sdk.PathDirect
}
