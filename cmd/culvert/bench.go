package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/culvert/culvert/cmd/culvert/internal/bench"
	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
)

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Load a deployment of your own, and measure it",
		Long: `Put a load on a relay or broker that you run, and report how much arrived, how
late, and with --pid what it cost. Every message is checked. It fails if one
came wrong or under 99.9% arrived, and says when it was itself the bottleneck.

It meets the server's limits as players would. For tickets, raise the broker's
--max-app-requests-per-second and --max-app-matches-per-second. From another
machine, raise the relay's limits by address.`,
		Example: `  BLITZ_RELAY_CONNECTION_KEY=my-game culvert bench rooms --address relay.example.com:7770
  CULVERT_API_KEY=... culvert bench pipes --transport websocket --pid 4242 --json`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name a load: culvert bench rooms, pipes, files or tickets")
		},
	}
	cmd.AddCommand(benchRoomsCommand(), benchPipesCommand(), benchFilesCommand(), benchTicketsCommand())
	return cmd
}

// loadFunc runs one load, once its flags have been checked.
type loadFunc func(context.Context, *bench.Run) (bench.Report, error)

// loadCommand has the flags that every load takes, and checks the numbers that its own flags are given.
type loadCommand struct {
	*cobra.Command
	options bench.Options
	json    bool
	checks  []func() error
}

func newLoadCommand(name, unit, short, example string, load loadFunc) *loadCommand {
	c := &loadCommand{Command: &cobra.Command{Use: name, Short: short, Example: "  " + example, Args: flagsOnly}}
	flags := c.Flags()
	flags.DurationVar(&c.options.Duration, "duration", 10*time.Second, "how long to measure")
	flags.DurationVar(&c.options.WarmUp, "warm-up", 2*time.Second, "how long the load runs before that")
	flags.IntVar(&c.options.PID, "pid", 0, "`ID` of the server's process on this Linux machine, to measure its CPU and memory")
	flags.BoolVar(&c.json, "json", false, "print the report as JSON")
	c.RunE = func(cmd *cobra.Command, _ []string) error {
		if c.options.Duration <= 0 || c.options.WarmUp < 0 {
			return errors.New("--duration must be over 0, and --warm-up not under it")
		}
		for _, check := range c.checks {
			if err := check(); err != nil {
				return err
			}
		}
		run, err := bench.NewRun(c.options, unit)
		if err != nil {
			return err
		}
		report, err := load(cmd.Context(), run)
		if err != nil {
			return err
		}
		return errors.Join(printReport(cmd.OutOrStdout(), report, c.json), judge(report))
	}
	return c
}

func (c *loadCommand) number(into *int, name string, value, least, most int, usage string) {
	c.Flags().IntVar(into, name, value, usage)
	c.checks = append(c.checks, func() error {
		if *into < least || *into > most {
			return fmt.Errorf("--%s %d is out of range: use %d to %d", name, *into, least, most)
		}
		return nil
	})
}

func (c *loadCommand) delivery(into *pipe.Delivery) {
	name := c.Flags().String("delivery", "unreliable", "`NAME`: reliable, unreliable or sequenced")
	c.checks = append(c.checks, func() (err error) {
		*into, err = pipe.ParseDelivery(strings.ToLower(*name))
		return err
	})
}

// deployment adds the flags that name a broker, and for players a transport.
func (c *loadCommand) deployment(into *bench.Deployment, players bool) {
	var game gameServerFlags
	var transport transportFlags
	game.addTo(c.Flags())
	c.Flags().StringVar(&into.Region, "region", "", "`ID` of the region to load (default any)")
	if players {
		transport.addTo(c.Flags())
	}
	c.checks = append(c.checks, func() (err error) {
		if into.Player, err = transport.config(); err == nil {
			into.Game, err = game.connect()
		}
		return err
	})
}

// transportFlags choose how a player reaches its relay.
type transportFlags struct {
	name   string
	sealed bool
}

func (f *transportFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.name, "transport", "", "`NAME`: quic, websocket or webtransport (default as the ticket prefers)")
	flags.BoolVar(&f.sealed, "sealed", true, "send small unreliable messages as sealed datagrams beside the transport")
}

func (f *transportFlags) config() (sdk.Config, error) {
	transports, err := transportsNamed(f.name)
	return sdk.Config{Transports: transports, NoSealedDatagrams: !f.sealed}, err
}

func benchRoomsCommand() *cobra.Command {
	var load bench.Rooms
	var bulk bool
	c := newLoadCommand("rooms", "message", "Play rooms on any relay that speaks Blitz Relay's protocol",
		"BLITZ_RELAY_CONNECTION_KEY=my-game culvert bench rooms --rooms 100 --delivery reliable",
		func(ctx context.Context, r *bench.Run) (_ bench.Report, err error) {
			if load.Key, err = settings.Secret(settings.ConnectionKeyVariable); err != nil {
				return bench.Report{}, err
			}
			if err := require(need{load.Key != "", needConnectionKey}); err != nil {
				return bench.Report{}, err
			}
			if bulk {
				return load.Bulk(ctx, r)
			}
			return load.Run(ctx, r)
		})
	c.Flags().StringVar(&load.Address, "address", fmt.Sprint("127.0.0.1:", relay.DefaultRoomPort), "`HOST:PORT` of the relay's rooms")
	c.Flags().BoolVar(&bulk, "bulk", false, "in place of the rooms, send one reliable stream as fast as it goes")
	c.number(&load.Rooms, "rooms", 50, 1, 10_000, "how many rooms")
	c.number(&load.Clients, "clients", 8, 1, 4096, "clients in each, besides its host")
	c.number(&load.Rate, "rate", 30, 0, 10_000, "messages a second from each player; 0 leaves them idle")
	c.number(&load.Size, "size", 128, bench.MinSize, 1<<20, "`BYTES` in a message")
	c.delivery(&load.Delivery)
	return c.Command
}

func benchPipesCommand() *cobra.Command {
	var load bench.Pipes
	c := newLoadCommand("pipes", "message", "Play voice in pipes", "CULVERT_API_KEY=... culvert bench pipes --pipes 40 --transport quic",
		func(ctx context.Context, r *bench.Run) (bench.Report, error) {
			if load.Speakers > load.Members {
				return bench.Report{}, errors.New("--speakers is more than --members")
			}
			return load.Run(ctx, r)
		})
	c.number(&load.Pipes, "pipes", 10, 1, 100_000, "how many pipes, each in a match of its own")
	c.number(&load.Members, "members", 10, 2, 1000, "members in each, with a connection each")
	c.number(&load.Speakers, "speakers", 3, 0, 1000, "how many of them speak; 0 leaves them idle")
	c.number(&load.Rate, "rate", 50, 0, 10_000, "messages a second from each speaker")
	c.number(&load.Size, "size", 100, bench.MinSize, 1<<20, "`BYTES` in a message")
	c.delivery(&load.Delivery)
	c.deployment(&load.Deployment, true)
	return c.Command
}

func benchFilesCommand() *cobra.Command {
	var load bench.Files
	c := newLoadCommand("files", "message", "Send files as fast as they go, with no disk",
		"CULVERT_API_KEY=... culvert bench files --transfers 4",
		func(ctx context.Context, r *bench.Run) (bench.Report, error) { return load.Run(ctx, r) })
	c.number(&load.Transfers, "transfers", 1, 1, 1000, "how many at once, each between two players")
	c.deployment(&load.Deployment, true)
	return c.Command
}

func benchTicketsCommand() *cobra.Command {
	var load bench.Tickets
	c := newLoadCommand("tickets", "ticket", "Ask a broker for tickets, each time for a new match",
		"CULVERT_API_KEY=... culvert bench tickets --rate 500",
		func(ctx context.Context, r *bench.Run) (bench.Report, error) { return load.Run(ctx, r) })
	c.number(&load.Rate, "rate", 100, 0, 1_000_000, "requests a second; 0 asks as fast as they are answered")
	c.number(&load.Members, "members", 1, 1, 1000, "tickets in each request")
	c.number(&load.Connections, "connections", 16, 1, 1000, "how many requests may wait at once")
	c.deployment(&load.Deployment, false)
	return c.Command
}

// leastDelivered is the share below which a run's other figures mean little.
const leastDelivered = 0.999

func printReport(out io.Writer, r bench.Report, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(out).Encode(r)
	}
	var text string
	add := func(shown bool, label, format string, args ...any) {
		if shown {
			text += row(label, fmt.Sprintf(format, args...))
		}
	}
	add(r.Players > 0, "Players", "%d, joining in %.2f ms each (median)", r.Players, r.JoinMs)
	add(r.Transport != "", "Path", "%s, with sealed datagrams for %d of them", r.Transport, r.Sealed)
	add(r.Due > 0, "Delivered", "%d of %d %ss (%.3f%%), %.0f a second", r.Delivered, r.Due, r.Unit, 100*r.DeliveredShare, r.PerSecond)
	add(r.Wrong > 0, "Wrong", "%d came damaged, twice, or to the wrong member", r.Wrong)
	add(r.Failure != "", "First failure", "%s", terminal.Printable(r.Failure))
	add(r.P99Ms > 0, "Delay", "p50 %.2f ms, p99 %.2f ms", r.P50Ms, r.P99Ms)
	if s := r.Server; s != nil {
		add(s.CPUMicros > 0, "Server CPU", "%.1f%% of a core, %.1f µs for each %s", 100*s.Cores, s.CPUMicros, r.Unit)
		add(s.CPUMicros == 0, "Server CPU", "%.2f%% of a core", 100*s.Cores)
		add(s.JoinSeconds > 0, "Joins", "took %.2f s of the server's CPU", s.JoinSeconds)
		add(r.Players > 0, "Server memory", "%v, which grew by %v for each player", terminal.Size(s.ResidentBytes), terminal.Size(s.BytesPerPlayer))
		add(r.Players == 0, "Server memory", "%v", terminal.Size(s.ResidentBytes))
	}
	add(true, "Generator", "%.0f%% of its CPU, and at p99 %.1f ms behind its schedule", 100*r.Generator.CPUShare, r.Generator.LateP99Ms)
	if r.Generator.Bottleneck {
		text += "The generator was the bottleneck, so the server may do better than this: give it more cores, or run several.\n"
	}
	_, err := io.WriteString(out, text)
	return err
}

func judge(r bench.Report) error {
	switch {
	case r.Wrong > 0:
		return fmt.Errorf("%d came damaged, twice, or to the wrong member", r.Wrong)
	case r.Failure != "" && r.Delivered == 0:
		return errors.New(r.Failure)
	case r.DeliveredShare < leastDelivered:
		return fmt.Errorf("only %.2f%% arrived: lower the load, or look at the server's drops", 100*r.DeliveredShare)
	}
	return nil
}
