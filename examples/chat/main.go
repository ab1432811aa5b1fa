// Chat plays a game server and two players against a running "culvert dev":
//
//	CULVERT_API_KEY=<the key that dev printed> go run ./examples/chat
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

func main() {
	brokerURL := flag.String("broker", "http://127.0.0.1:7700", "the broker's URL")
	flag.Parse()
	if err := run(*brokerURL, os.Getenv("CULVERT_API_KEY")); err != nil {
		log.Fatal(err)
	}
}

func run(brokerURL, apiKey string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()

	// The game server asks for tickets, and hands each to its player over the game's own connection.
	broker, err := gameserver.NewClient(gameserver.Config{BrokerURL: brokerURL, APIKey: apiKey})
	if err != nil {
		return err
	}
	defer broker.Close()
	tickets, err := broker.Tickets(ctx, gameserver.Request{
		Match:   "example",
		Members: []gameserver.Member{{Player: "alice", Pipe: "chat"}, {Player: "bob", Pipe: "chat"}},
	})
	if err != nil {
		return err
	}

	// Each player would do this on its own machine.
	client := sdk.NewClient(sdk.Config{})
	defer client.Close()
	alice, err := client.Join(ctx, tickets[0])
	if err != nil {
		return err
	}
	bob, err := client.Join(ctx, tickets[1])
	if err != nil {
		return err
	}

	if err := alice.Broadcast([]byte("hello, everyone"), pipe.Reliable); err != nil {
		return err
	}
	for event := range bob.Events(ctx) {
		if event.Kind == sdk.EventMessage {
			fmt.Printf("bob hears %s: %s\n", event.From, event.Data)
			break
		}
	}

	if err := bob.Send([]byte("hello, alice"), pipe.Reliable, "alice"); err != nil {
		return err
	}
	return gameLoop(ctx, alice)
}

// gameLoop takes events once a frame, and never blocks on them.
func gameLoop(ctx context.Context, chat *sdk.Pipe) error {
	frames := time.NewTicker(time.Second / 60)
	defer frames.Stop()
	for ctx.Err() == nil {
		for event, ok := chat.Poll(); ok; event, ok = chat.Poll() {
			switch event.Kind {
			case sdk.EventMessage:
				fmt.Printf("alice hears %s: %s\n", event.From, event.Data)
				return nil
			case sdk.EventClosed:
				return event.Err
			}
		}
		<-frames.C
	}
	return ctx.Err()
}
