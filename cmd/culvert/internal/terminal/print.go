package terminal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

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
		p.note("reconnected over %s; messages may have been lost", p.pipe.Stats().Transport)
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
