// Voice sends 20 ms frames beside a file on one connection, as a player who talks while sharing a replay would.
// Run it against "culvert dev":
//
//	CULVERT_API_KEY=<the key that dev printed> go run ./examples/voice FILE
package main

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
	"github.com/culvert/culvert/sdk/gameserver"
)

func main() {
	brokerURL := flag.String("broker", "http://127.0.0.1:7700", "the broker's URL")
	dir := flag.String("dir", "received", "the folder that bob saves the file in")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("name the file to send")
	}
	if err := run(context.Background(), *brokerURL, flag.Arg(0), *dir); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, brokerURL, path, dir string) error {
	broker, err := gameserver.NewClient(gameserver.Config{BrokerURL: brokerURL, APIKey: os.Getenv("CULVERT_API_KEY")})
	if err != nil {
		return err
	}
	defer broker.Close()
	client := sdk.NewClient(sdk.Config{})
	defer client.Close()
	players := map[string]*sdk.Pipe{}
	for _, name := range []string{"bob", "alice"} {
		ticket, err := broker.Ticket(ctx, "example", gameserver.Member{Player: name, Pipe: "party"})
		if err != nil {
			return err
		}
		if players[name], err = client.Join(ctx, ticket); err != nil {
			return err
		}
	}

	// Nothing here gives voice priority or slows the file: the SDK and the relay do both.
	group, ctx := errgroup.WithContext(ctx)
	talking, hush := context.WithCancel(ctx)
	defer hush()
	group.Go(func() error { return talk(talking, players["alice"]) })
	group.Go(func() error { return listen(talking, players["bob"], dir) })
	group.Go(func() error {
		defer hush()
		_, err := files.Send(ctx, players["alice"], path, []string{"bob"}, files.SendOptions{})
		return err
	})
	return group.Wait()
}

// talk sends frames the size of Opus at 40 kbit/s, each holding the time.
func talk(ctx context.Context, party *sdk.Pipe) error {
	frames := time.NewTicker(20 * time.Millisecond)
	defer frames.Stop()
	for frame := make([]byte, 100); ctx.Err() == nil; <-frames.C {
		binary.LittleEndian.PutUint64(frame, uint64(time.Now().UnixNano()))
		if err := party.Broadcast(frame, pipe.Unreliable); err != nil {
			return err
		}
	}
	return nil
}

func listen(ctx context.Context, party *sdk.Pipe, dir string) error {
	folder, err := files.OpenFolder(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	var delays []time.Duration
	var transfers errgroup.Group
	for event := range party.Events(ctx) {
		switch {
		case event.Kind == sdk.EventMessage && len(event.Data) >= 8:
			delays = append(delays, time.Since(time.Unix(0, int64(binary.LittleEndian.Uint64(event.Data)))))
		case event.Kind == sdk.EventStream && event.Stream.Label() == files.Label:
			transfers.Go(func() error { // apart from this loop, which must keep taking events
				file, err := folder.Receive(context.WithoutCancel(ctx), event.Stream, files.ReceiveOptions{})
				if err == nil {
					fmt.Printf("bob saved %s, %d bytes from %s\n", file.Path, file.Size, file.From)
				}
				return err
			})
		}
	}
	if slices.Sort(delays); len(delays) > 0 {
		fmt.Printf("bob heard %d frames, with a median delay of %v\n", len(delays), delays[len(delays)/2])
	}
	return transfers.Wait()
}
