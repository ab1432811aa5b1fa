package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

// Streams are where lines come from and go.
type Streams struct {
	In  io.Reader
	Out io.Writer
	// Notes gets all that is not a message: joins, leaves and reconnections.
	Notes io.Writer
}

// RunPipe sends lines and prints messages until the input has ended and all is sent, the pipe closes, or ctx ends.
// A member who may not send only listens, until that changes. The caller closes the pipe afterwards.
//
// A read or write of a standard stream cannot be interrupted. RunPipe may leave a goroutine stuck in one, so it is
// for a process that exits when RunPipe returns.
func RunPipe(ctx context.Context, p *sdk.Pipe, delivery pipe.Delivery, streams Streams) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	out := printer{pipe: p, Streams: streams}
	out.note("joined %s as %s over %s", p.Name(), p.Self().Player, p.Stats().Transport)

	sent, printed := make(chan error, 1), make(chan error, 1)
	out.startSending = sync.OnceFunc(func() {
		go func() { sent <- sendLines(ctx, out, delivery) }()
	})
	if p.Self().Permissions.Send {
		out.startSending()
	} else {
		out.note("this ticket may not send: listening until interrupted")
	}
	go func() { printed <- out.printEvents(ctx) }()

	var err error
	select {
	case inputErr := <-sent:
		// The lines before a bad one still go. If the pipe has closed, that is why sending failed.
		if err = p.Leave(ctx); err == nil {
			err = inputErr
		}
	case err = <-printed:
		if err != nil {
			return err
		}
		printed <- nil // for the wait below
		err = p.Err()
	case <-p.Done():
		err = p.Err()
	case <-ctx.Done():
	}
	if errors.Is(err, pipe.ErrSlowReceiver) { // waiting for the output would hide the reason
		return fmt.Errorf("standard output or the network did not keep up, and messages were lost: %w", err)
	}
	select {
	case printErr := <-printed:
		err = errors.Join(err, printErr)
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}
