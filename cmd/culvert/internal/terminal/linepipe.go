package terminal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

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

// sendLines broadcasts each line without its ending. A muted member's lines are discarded, as its voice would be.
func sendLines(ctx context.Context, p printer, delivery pipe.Delivery) error {
	limit := delivery.MaxSize()
	lines := bufio.NewScanner(p.In)
	lines.Buffer(nil, limit+len("\r\n"))
	number := 1
	tooLong := func() error {
		return pipe.ErrTooLarge.Errorf("line %d is over %d bytes, the limit of %v messages: split it",
			number, limit, delivery)
	}
	for ; lines.Scan(); number++ {
		if len(lines.Bytes()) > limit {
			return tooLong()
		}
		err := p.pipe.SendMessage(ctx, sdk.Message{Data: lines.Bytes(), Delivery: delivery})
		if errors.Is(err, pipe.ErrNotPermitted) {
			p.note("muted: line %d was not sent", number)
		} else if err != nil {
			return fmt.Errorf("send line %d: %w", number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return tooLong()
	case err != nil:
		return fmt.Errorf("read standard input: %w", err)
	}
	return nil
}

type printer struct {
	Streams
	pipe *sdk.Pipe
	// startSending may be called again and again.
	startSending func()
}

// printEvents returns nil once the pipe has closed or ctx has ended.
func (p printer) printEvents(ctx context.Context) error {
	var line []byte
	for event := range p.pipe.Events(ctx) {
		if event.Kind != sdk.EventMessage {
			p.describe(event)
			continue
		}
		line = append(AppendPrintable(line[:0], []byte(event.From)), '\t')
		line = append(AppendPrintable(line, event.Data), '\n')
		if _, err := p.Out.Write(line); err != nil {
			return fmt.Errorf("print a message: %w", err)
		}
	}
	return nil
}

func (p printer) describe(event sdk.Event) {
	switch event.Kind {
	case sdk.EventJoined:
		p.note("%s joined", event.From)
	case sdk.EventLeft:
		if event.Err == nil || errors.Is(event.Err, pipe.ErrLeft) {
			p.note("%s left", event.From)
		} else {
			p.note("%s left (%v)", event.From, event.Err)
		}
	case sdk.EventReconnecting:
		p.note("reconnecting (%v)", event.Err)
	case sdk.EventRejoined:
		p.note("reconnected over %s", p.pipe.Stats().Transport)
	case sdk.EventAway:
		p.note("%s is away", event.From)
	case sdk.EventBack:
		p.note("%s is back", event.From)
	case sdk.EventGap:
		p.note("lines from %s may have been lost", event.From)
	case sdk.EventRefused:
		p.note("the relay is discarding lines (%v)", event.Err)
	case sdk.EventStream:
		event.Stream.Refuse("that member runs culvert pipe, which takes only lines")
	case sdk.EventPath:
		p.note("%s", DescribePath(p.pipe, event))
	case sdk.EventPermissions:
		p.describePermissions(event.From)
	}
}

// DescribePath puts an [sdk.EventPath] into words.
func DescribePath(p *sdk.Pipe, event sdk.Event) string {
	if event.Path == sdk.PathDirect {
		return fmt.Sprintf("path to %s: direct (round trip %v)", event.From, p.StatsTo(event.From).RTT.Round(10*time.Microsecond))
	}
	return fmt.Sprintf("path to %s: relay (%v)", event.From, event.Err)
}

func (p printer) describePermissions(player string) {
	self := p.pipe.Self()
	for _, member := range append(p.pipe.Members(), self) {
		if member.Player == player {
			p.note("permissions of %s: send=%t receive=%t", player, member.Permissions.Send, member.Permissions.Receive)
			break
		}
	}
	if self.Permissions.Send {
		p.startSending()
	}
}

func (p printer) note(format string, args ...any) {
	fmt.Fprintln(p.Notes, Printable(fmt.Sprintf(format, args...)))
}
