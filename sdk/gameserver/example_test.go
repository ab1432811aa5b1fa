package gameserver_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/testserver"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk/gameserver"
)

func Example() {
	brokerURL, stop := startCulvert()
	defer stop()

	client, err := gameserver.NewClient(gameserver.Config{BrokerURL: brokerURL, APIKey: "example-key"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	request := gameserver.Request{Match: "m42", Members: []gameserver.Member{
		{Player: "alice", Pipe: "voice"},
		{Player: "bob", Pipe: "voice", Send: new(false)}, // a spectator
	}}
	tickets, err := client.Tickets(context.Background(), request)
	if err != nil {
		log.Fatal(err)
	}
	for _, ticket := range tickets {
		// Send each ticket, as JSON, to its player and nobody else.
		fmt.Println(ticket.Player, "may join", ticket.Pipe, "in region", ticket.Relay.Region)
	}

	request.Region = "mars"
	if _, err := client.Tickets(context.Background(), request); errors.Is(err, api.ErrUnknownRegion) {
		fmt.Println(err)
	}
	// Output:
	// alice may join voice in region local
	// bob may join voice in region local
	// unknown_region: region "mars" has no relay: use one of ["local"], or leave region out
}

// startCulvert stands in for a running "culvert dev".
func startCulvert() (brokerURL string, stop func()) {
	quiet := slog.New(slog.DiscardHandler)
	keys := []broker.APIKey{{App: "default", Key: "example-key"}}
	server, err := testserver.New(
		broker.Config{Bind: "127.0.0.1", APIKeys: keys, Logger: quiet},
		relay.Config{Bind: "127.0.0.1", Logger: quiet},
	)
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- server.Run(ctx) }()
	return server.Broker.URL(), func() { cancel(); <-done }
}
