package room_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk/room"
)

func Example() {
	address, stop := startRelay()
	defer stop()
	ctx, config := context.Background(), room.Config{Address: address, Key: "my-game"}

	host, err := room.Host(ctx, config, 8)
	check(err)
	client, err := room.Join(ctx, config, host.Code())
	check(err)
	check(client.SendToHost([]byte("hello"), pipe.Reliable))
	check(client.Close())

	for event := range host.Events(ctx) {
		switch event.Kind {
		case room.EventConnected:
			fmt.Println("client", event.From, "came")
		case room.EventMessage:
			fmt.Printf("client %d said %s\n", event.From, event.Data)
		case room.EventDisconnected:
			fmt.Println("client", event.From, "went")
			check(host.Close())
		}
	}
	// Output:
	// client 1 came
	// client 1 said hello
	// client 1 went
}

// startRelay stands in for "culvert relay".
func startRelay() (address string, stop func()) {
	server, err := relay.New(relay.Config{
		Bind: "127.0.0.1", Logger: slog.New(slog.DiscardHandler),
		Rooms: &relay.RoomConfig{ConnectionKey: "my-game", DisableHTTP: true},
	})
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- server.Run(ctx) }()
	return server.RoomAddress(), func() { cancel(); check(<-stopped) }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
