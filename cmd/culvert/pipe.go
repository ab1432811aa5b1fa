package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/internal/linepipe"
	"github.com/culvert/culvert/internal/ticketfile"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
)

func pipeCommand() *cobra.Command {
	var f pipeFlags
	cmd := &cobra.Command{
		Use:   "pipe",
		Short: "Join a pipe as a player, and exchange lines",
		Long: `Spend a ticket, and send each line of standard input to the pipe's other members.

Messages print as "player<TAB>text", with control characters escaped. Joins,
leaves and reconnections go to standard error. It ends when the input ends and
all is sent. With a ticket that may not send, it listens until interrupted.`,
		Example: `  culvert pipe --ticket alice.json
  echo hello | culvert pipe --ticket bob.json --transport websocket`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.talk(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.ticket, "ticket", "", "`FILE` that holds a ticket from culvert token (required)")
	flags.StringVar(&f.transport, "transport", "", "`NAME`: quic or websocket (default quic, falling back to websocket)")
	flags.StringVar(&f.delivery, "delivery", "reliable", "`NAME`: reliable, unreliable or sequenced")
	return cmd
}

type pipeFlags struct{ ticket, transport, delivery string }

func (f *pipeFlags) talk(ctx context.Context) error {
	if err := require(need{f.ticket != "", "--ticket FILE (make it with: culvert token ... > FILE)"}); err != nil {
		return err
	}
	delivery, err := pipe.ParseDelivery(strings.ToLower(f.delivery))
	if err != nil {
		return err
	}
	transports, err := transportsNamed(f.transport)
	if err != nil {
		return err
	}
	ticket, err := ticketfile.Read(f.ticket)
	if err != nil {
		return err
	}
	client := sdk.NewClient(sdk.Config{Transports: transports})
	defer client.Close()
	p, err := client.Join(ctx, ticket)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	return linepipe.Run(ctx, p, delivery, linepipe.Streams{In: os.Stdin, Out: os.Stdout, Notes: os.Stderr})
}

// transportsNamed returns nil, which is the SDK's default, for no name.
func transportsNamed(name string) ([]transport.Transport, error) {
	if name == "" {
		return nil, nil
	}
	for _, t := range []transport.Transport{transport.QUIC{}, transport.WebSocket{}} {
		if strings.EqualFold(name, t.Name()) {
			return []transport.Transport{t}, nil
		}
	}
	return nil, fmt.Errorf("unknown transport %q: use quic or websocket", name)
}
