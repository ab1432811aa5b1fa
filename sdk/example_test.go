package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/test/testserver"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

func Example() {
	ctx := context.Background()
	ticketFor, stop := startCulvert()
	defer stop()

	client := sdk.NewClient(sdk.Config{})
	defer client.Close()
	alice := must(client.Join(ctx, ticketFor("alice")))
	bob := must(client.Join(ctx, ticketFor("bob")))

	if err := alice.Broadcast([]byte("hello"), pipe.Reliable); err != nil {
		panic(err)
	}
	if err := alice.Leave(ctx); err != nil {
		panic(err)
	}
	for event := range bob.Events(ctx) {
		fmt.Printf("%v %s %q\n", event.Kind, event.From, event.Data)
		if event.Kind == sdk.EventLeft {
			break
		}
	}
	// Output:
	// joined alice ""
	// message alice "hello"
	// left alice ""
}

func ExamplePipe_Err() {
	ctx := context.Background()
	ticketFor, stop := startCulvert()
	defer stop()

	client := sdk.NewClient(sdk.Config{})
	defer client.Close()
	first := must(client.Join(ctx, ticketFor("alice")))
	must(client.Join(ctx, ticketFor("alice")))

	<-first.Done()
	fmt.Println(errors.Is(first.Err(), pipe.ErrReplaced))
	if cause, ok := errors.AsType[*pipe.Error](first.Err()); ok {
		fmt.Println(cause.Message)
	}
	// Output:
	// true
	// the player has joined this pipe again, and only the newer join stays
}

// startCulvert stands in for a deployment and its game server.
func startCulvert() (ticketFor func(player string) sdk.Ticket, stop func()) {
	const key = "an-api-key-for-the-examples"
	quiet := slog.New(slog.DiscardHandler)
	server := must(testserver.New(
		broker.Config{Bind: "127.0.0.1", APIKeys: []broker.APIKey{{App: "game", Key: key}}, Logger: quiet},
		relay.Config{Bind: "127.0.0.1", Logger: quiet},
	))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { must(0, server.Run(ctx)) })
	game := must(gameserver.NewClient(gameserver.Config{BrokerURL: server.Broker.URL(), APIKey: key}))

	ticketFor = func(player string) sdk.Ticket {
		return must(game.Ticket(ctx, "m42", gameserver.Member{Player: player, Pipe: "chat"}))
	}
	return ticketFor, func() {
		game.Close()
		cancel()
		running.Wait()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
