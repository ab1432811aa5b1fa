package main

import (
	"context"
	"errors"
	"sync"

	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

// messagePipes are two, so that they share a connection.
var messagePipes = []string{"chat", "moves"}

func (p *player) talkOnPipe(ctx context.Context, name string) {
	joined := p.join(ctx, name)
	if joined == nil {
		return
	}
	session := p.newName(name)
	var listening sync.WaitGroup
	var unbroken bool
	listening.Go(func() { unbroken = p.listenOnPipe(ctx, joined, session) })

	out := series{name: session}
	send := func(data []byte) error {
		return joined.SendMessage(ctx, sdk.Message{Data: data, Delivery: pipe.Reliable})
	}
	for wait.Sleep(ctx, sendInterval) == nil {
		if err := out.sendBurst(send); err != nil && ctx.Err() == nil {
			reportText(recordFailure, session, "send: %v", err)
			break
		}
	}
	err := joined.Close()
	listening.Wait()
	// A member that moves to another relay leaves the first, so only an unbroken session has one ending.
	if err == nil && unbroken {
		out.reportFlushed()
	}
}

// listenOnPipe returns when the pipe has closed, and reports whether it never had to reconnect.
func (p *player) listenOnPipe(ctx context.Context, joined *sdk.Pipe, session string) (unbroken bool) {
	unbroken = true
	for event := range joined.Events(context.WithoutCancel(ctx)) {
		switch {
		case event.Kind == sdk.EventMessage:
			p.reportMessage(pipeTraffic(joined.Name()), session, event.From, event.Data)
		case event.Kind == sdk.EventLeft && errors.Is(event.Err, pipe.ErrLeft):
			report(record{Kind: recordFarewell, Session: session, From: event.From})
		case event.Kind == sdk.EventJoined, event.Kind == sdk.EventLeft:
			report(record{Kind: recordTurnover, Session: session, From: event.From, Text: event.Kind.String()})
		case event.Kind == sdk.EventReconnecting:
			unbroken = false
			reportText(recordNote, session, "reconnecting: %v", event.Err)
		case event.Kind == sdk.EventGap:
			report(record{Kind: recordGap, Session: session, From: event.From})
		case event.Kind == sdk.EventRefused, event.Kind == sdk.EventClosed && ctx.Err() == nil: // a leave may be cut short
			reportText(recordFailure, session, "%v: %v", event.Kind, event.Err)
		}
	}
	return unbroken
}
