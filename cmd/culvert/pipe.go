package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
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
leaves, reconnections and changes of path go to standard error. It ends when the
input ends and every member has its lines, so keep the input open to go on
receiving. With a ticket that may not send, it listens until interrupted. Lines
typed while muted are discarded, and one over the delivery's limit is an error.
Reliable lines go through the relay even beside a direct path.`,
		Example: `  culvert pipe --ticket alice.json
  echo hello | culvert pipe --ticket bob.json --transport websocket`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.talk(cmd.Context()) },
	}
	f.addTo(cmd)
	cmd.Flags().StringVar(&f.delivery, "delivery", "reliable", "`NAME`: reliable, unreliable or sequenced")
	return cmd
}

type pipeFlags struct {
	playerFlags
	delivery string
}

func (f *pipeFlags) talk(ctx context.Context) error {
	if err := require(f.needTicket()); err != nil {
		return err
	}
	delivery, err := pipe.ParseDelivery(strings.ToLower(f.delivery))
	if err != nil {
		return err
	}
	client, p, err := f.join(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer client.Close()
	return terminal.RunPipe(ctx, p, delivery, terminal.Streams{In: os.Stdin, Out: os.Stdout, Notes: os.Stderr})
}

// transportsNamed returns nil, which is the SDK's default, for no name.
func transportsNamed(name string) ([]transport.Transport, error) {
	if name == "" {
		return nil, nil
	}
	for _, t := range []transport.Transport{transport.QUIC{}, transport.WebSocket{}, transport.WebTransport{}} {
		if strings.EqualFold(name, t.Name()) {
			return []transport.Transport{t}, nil
		}
	}
	return nil, fmt.Errorf("unknown transport %q: use quic, websocket or webtransport", name)
}

// playerFlags are those of every command that joins a pipe.
type playerFlags struct {
	ticket    string
	transport transportFlags
}

func (f *playerFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.ticket, "ticket", "", "`FILE` that holds a ticket from culvert token (required)")
	f.transport.addTo(flags)
}

func (f *playerFlags) needTicket() need {
	return need{f.ticket != "", "--ticket FILE (make it with: culvert token ... > FILE)"}
}

// join spends the ticket. The caller closes the client.
func (f *playerFlags) join(ctx context.Context) (*sdk.Client, *sdk.Pipe, error) {
	config, err := f.transport.config()
	if err != nil {
		return nil, nil, err
	}
	ticket, err := settings.ReadTicket(f.ticket)
	if err != nil {
		return nil, nil, err
	}
	client := sdk.NewClient(config)
	p, err := client.Join(ctx, ticket)
	if err != nil {
		_ = client.Close() // it has no pipe to flush
		return nil, nil, err
	}
	return client, p, nil
}

// watchPipe takes events for a transfer, until the pipe closes or ctx ends.
func watchPipe(ctx context.Context, p *sdk.Pipe, board *terminal.Board, onOffer func(*sdk.Stream)) {
	reportJoin(p, board)
	for event := range p.Events(ctx) {
		reportEvent(p, board, event, onOffer)
	}
}

func reportJoin(p *sdk.Pipe, board *terminal.Board) {
	board.Println(os.Stderr, fmt.Sprintf("joined %s as %s over %s", p.Name(), p.Self().Player, p.Stats().Transport))
}

func reportEvent(p *sdk.Pipe, board *terminal.Board, event sdk.Event, onOffer func(*sdk.Stream)) {
	switch event.Kind {
	case sdk.EventStream:
		onOffer(event.Stream)
	case sdk.EventReconnecting:
		board.Println(os.Stderr, fmt.Sprintf("reconnecting (%v)", event.Err))
	case sdk.EventPath:
		board.Println(os.Stderr, terminal.DescribePath(p, event))
	case sdk.EventRejoined:
		board.Println(os.Stderr, "reconnected over "+p.Stats().Transport)
	}
}
