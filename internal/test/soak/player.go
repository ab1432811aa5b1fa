package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	mathrand "math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// roleVariable makes the soak's program a player, and describes it in JSON.
const roleVariable = "SOAK_PLAYER"

const retryPause = 500 * time.Millisecond

// player is one life of a player, as its own process.
type player struct {
	Party, Match, Region string
	Index                int
	// Dir is shared by the party, and outlives the process.
	Dir                 string
	Key                 string
	OverQUIC            bool
	Brokers, RoomRelays []string

	name   string
	client *sdk.Client
}

// play returns when standard input ends, so no player outlives the soak.
func play(role string) error {
	var p player
	if err := json.Unmarshal([]byte(role), &p); err != nil {
		return err
	}
	var via transport.Transport = transport.WebSocket{Network: transport.System}
	if p.OverQUIC {
		via = transport.QUIC{Network: transport.System}
	}
	p.name = playerName(p.Party, p.Index)
	p.client = sdk.NewClient(sdk.Config{
		Transports: []transport.Transport{via},
		NewTicket:  func(ctx context.Context, old sdk.Ticket) (sdk.Ticket, error) { return p.ticket(ctx, old.Pipe) },
	})
	defer func() { _ = p.client.Close() }()

	ctx, quit := context.WithCancel(context.Background())
	var playing sync.WaitGroup
	for _, name := range messagePipes {
		playing.Go(func() { p.talkOnPipe(ctx, name) })
	}
	playing.Go(func() { p.visitRooms(ctx) })
	switch p.Index {
	case fileSender:
		playing.Go(func() { p.sendFiles(ctx) })
	case fileReceiver:
		playing.Go(func() { p.receiveFiles(ctx) })
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	quit()
	playing.Wait()
	return err
}

// newName names a session or a series, unlike any other of the run.
func (p *player) newName(place string) string { return p.name + "/" + place + "/" + rand.Text()[:8] }

// ticket plays the game server's part.
func (p *player) ticket(ctx context.Context, pipeName string) (sdk.Ticket, error) {
	game, err := gameserver.NewClient(gameserver.Config{BrokerURL: anyOf(p.Brokers), APIKey: p.Key})
	if err != nil {
		return sdk.Ticket{}, err
	}
	defer game.Close()
	member := gameserver.Member{Player: p.name, Pipe: pipeName}
	if pipeName == filePipe {
		member.BytesPerSecond = fileRate
	}
	tickets, err := game.Tickets(ctx, gameserver.Request{Match: p.Match, Region: p.Region, Members: []gameserver.Member{member}})
	if err != nil {
		return sdk.Ticket{}, err
	}
	return tickets[0], nil
}

// join keeps trying, and returns nil if ctx ends first.
func (p *player) join(ctx context.Context, pipeName string) *sdk.Pipe {
	for {
		ticket, err := p.ticket(ctx, pipeName)
		if err == nil {
			var joined *sdk.Pipe
			if joined, err = p.client.Join(ctx, ticket); err == nil {
				return joined
			}
		}
		reportText(recordNote, p.name, "join %s: %v", pipeName, err)
		if wait.Sleep(ctx, retryPause) != nil {
			return nil
		}
	}
}

func anyOf(choices []string) string { return choices[mathrand.IntN(len(choices))] }
