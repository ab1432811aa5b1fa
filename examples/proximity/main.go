// Proximity plays a game server, three players and a spectator against a running "culvert dev". Bob walks from Alice to
// Carol, and each hears him only while he is near:
//
//	CULVERT_API_KEY=<the key that dev printed> go run ./examples/proximity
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

const tick = 200 * time.Millisecond

func main() {
	brokerURL := flag.String("broker", "http://127.0.0.1:7700", "the broker's URL")
	flag.Parse()
	if err := run(*brokerURL, os.Getenv("CULVERT_API_KEY")); err != nil {
		log.Fatal(err)
	}
}

func run(brokerURL, apiKey string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	broker, err := gameserver.NewClient(gameserver.Config{BrokerURL: brokerURL, APIKey: apiKey})
	if err != nil {
		return err
	}
	defer broker.Close()
	tickets, err := broker.Tickets(ctx, gameserver.Request{Match: "proximity", Members: []gameserver.Member{
		{Player: "server", Pipe: "voice", Director: true, Hidden: true, Receive: new(false)},
		{Player: "caster", Pipe: "voice", Hearing: pipe.HearEverything, Hidden: true},
		{Player: "alice", Pipe: "voice", Hearing: pipe.HearListed},
		{Player: "bob", Pipe: "voice", Hearing: pipe.HearListed},
		{Player: "carol", Pipe: "voice", Hearing: pipe.HearListed},
	}})
	if err != nil {
		return err
	}

	// Each of these would join from its own machine.
	client := sdk.NewClient(sdk.Config{})
	defer client.Close()
	pipes := map[string]*sdk.Pipe{}
	for _, ticket := range tickets {
		if pipes[ticket.Player], err = client.Join(ctx, ticket); err != nil {
			return err
		}
	}

	proximity := sdk.Proximity{Range: 30}
	for x := 0.0; x <= 100; x += 50 {
		// The game server knows where everyone is, and no player has a say.
		positions := map[string]sdk.Position{"alice": {X: 0}, "bob": {X: x}, "carol": {X: 100}}
		if err := pipes["server"].SetHearing(proximity.Update(positions)); err != nil {
			return err
		}
		time.Sleep(tick)
		if err := pipes["bob"].Broadcast(fmt.Appendf(nil, "I am at %v", x), pipe.Reliable); err != nil {
			return err
		}
		time.Sleep(tick)
		for _, listener := range []string{"alice", "carol", "caster"} {
			for event, ok := pipes[listener].Poll(); ok; event, ok = pipes[listener].Poll() {
				if event.Kind == sdk.EventMessage {
					fmt.Printf("%s hears %s: %s\n", listener, event.From, event.Data)
				}
			}
		}
	}
	return nil
}
