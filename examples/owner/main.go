// Owner runs a pipe that one player hosts and two observers join, with no broker or relay:
//
//	go run ./examples/owner
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	client := sdk.NewClient(sdk.Config{}) // each player would have its own, on its own machine
	defer client.Close()

	owner, err := client.Host(ctx, sdk.HostConfig{Player: "alice", Pipe: "camera", Address: "127.0.0.1:0"})
	if err != nil {
		return err
	}
	var observers []*sdk.Pipe
	for _, player := range []string{"bob", "carol"} {
		// The game server makes a token, and hands it to both over its own connections.
		ticket, admission := gameserver.DirectTicket(owner.Address(), "m42", gameserver.Member{Player: player, Pipe: "camera"})
		if err := owner.Expect(admission); err != nil {
			return err
		}
		ticket.Player = "the real " + player // the owner goes by the admission, so this claim is ignored
		observer, err := client.Join(ctx, ticket)
		if err != nil {
			return err
		}
		observers = append(observers, observer)
		fmt.Printf("the owner knows %q as %q\n", ticket.Player, next(ctx, owner.Pipe, sdk.EventJoined).From)

		_, err = client.Join(ctx, ticket)
		fmt.Printf("%s's ticket, used again: %v\n", player, pipe.ReasonOf(err))
	}

	if err := owner.Broadcast([]byte("a frame"), pipe.Reliable); err != nil {
		return err
	}
	for _, observer := range observers {
		event := next(ctx, observer, sdk.EventMessage)
		fmt.Printf("an observer got %q from %s\n", event.Data, event.From)
	}
	return ctx.Err()
}

// next skips to an event of one kind.
func next(ctx context.Context, p *sdk.Pipe, kind sdk.EventKind) sdk.Event {
	for event := range p.Events(ctx) {
		if event.Kind == kind {
			return event
		}
	}
	return sdk.Event{}
}
