package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
	"github.com/culvert/culvert/sdk"
)

// playerFlags are those of every command that joins a pipe.
type playerFlags struct{ ticket, transport string }

func (f *playerFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.ticket, "ticket", "", "`FILE` that holds a ticket from culvert token (required)")
	addTransportFlag(flags, &f.transport)
}

func (f *playerFlags) needTicket() need {
	return need{f.ticket != "", "--ticket FILE (make it with: culvert token ... > FILE)"}
}

// join spends the ticket. The caller closes the client.
func (f *playerFlags) join(ctx context.Context) (*sdk.Client, *sdk.Pipe, error) {
	transports, err := transportsNamed(f.transport)
	if err != nil {
		return nil, nil, err
	}
	ticket, err := settings.ReadTicket(f.ticket)
	if err != nil {
		return nil, nil, err
	}
	client := sdk.NewClient(sdk.Config{Transports: transports})
	p, err := client.Join(ctx, ticket)
	if err != nil {
		_ = client.Close() // it has no pipe to flush
		return nil, nil, err
	}
	return client, p, nil
}

// watchPipe takes events for a transfer, until the pipe closes or ctx ends.
func watchPipe(ctx context.Context, p *sdk.Pipe, board *terminal.Board, onOffer func(*sdk.Stream)) {
	board.Println(os.Stderr, fmt.Sprintf("joined %s as %s over %s", p.Name(), p.Self().Player, p.Stats().Transport))
	for event := range p.Events(ctx) {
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
}
