package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/sdk/gameserver"
)

func tokenCommand() *cobra.Command {
	var f tokenFlags
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Ask a broker for one ticket",
		Long: `Ask a broker for a ticket, as a game server would, and print it as JSON.
A ticket lets one player into one pipe, once.

It needs an API key in CULVERT_API_KEY, or in the file that CULVERT_API_KEY_FILE names.`,
		Example: `  culvert token --match demo --pipe chat --player alice > alice.json
  culvert token --broker https://203.0.113.7:7700 --broker-pin PIN \
    --match demo --pipe chat --player spectator --send=false`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("send") {
				f.member.Send = nil // the default depends on --hidden
			}
			return f.printTicket(cmd.Context())
		},
	}
	flags := cmd.Flags()
	f.game.addTo(flags)
	flags.StringVar(&f.match, "match", "", "`NAME` of the match (required)")
	flags.StringVar(&f.member.Pipe, "pipe", "", "`NAME` of the pipe (required)")
	flags.StringVar(&f.member.Player, "player", "", "`NAME` of the player (required)")
	flags.StringVar(&f.region, "region", "", "`ID` of the region for a new match (default any)")
	flags.BoolVar(&f.stayInRegion, "stay-in-region", false, "never move a new match to another region")
	flags.DurationVar(&f.ttl, "ttl", api.DefaultTTL, "how long the ticket can wait to be used, from 1s to 1h")
	f.member.Send = flags.Bool("send", true, "let the player send; --send=false makes a listener")
	f.member.Receive = flags.Bool("receive", true, "let the player receive")
	flags.BoolVar(&f.member.Direct, "direct", false,
		"allow direct paths, which reveal the player's address to others who have them too")
	flags.IntVar(&f.member.BytesPerSecond, "bytes-per-second", 0, "cap on what the player sends (default the relay's)")
	flags.StringVar((*string)(&f.member.Hearing), "hearing", "", "`KIND` of hearing: all, listed or everything (default all)")
	flags.BoolVar(&f.member.Hidden, "hidden", false, "keep the player out of other players' rosters; it cannot send")
	flags.StringVar(&f.member.Metadata, "metadata", "", "`TEXT` of up to 1 KiB that every roster shows")
	flags.IntVar(&f.member.Loudest, "loudest", 0, "hear only this many speakers at a time, of messages with a level (default all)")
	flags.BoolVar(&f.member.Director, "director", false, "let the player write the pipe's hearing table")
	return cmd
}

type tokenFlags struct {
	game          gameServerFlags
	member        gameserver.Member
	match, region string
	stayInRegion  bool
	ttl           time.Duration
}

func (f *tokenFlags) printTicket(ctx context.Context) error {
	client, err := f.game.connect(
		need{f.match != "", "--match NAME"},
		need{f.member.Pipe != "", "--pipe NAME"},
		need{f.member.Player != "", "--player NAME"},
	)
	if err != nil {
		return err
	}
	defer client.Close()
	if f.ttl < time.Second || f.ttl > api.MaxTTL {
		return fmt.Errorf("--ttl %v is out of range: use 1s to 1h", f.ttl)
	}
	tickets, err := client.Tickets(ctx, gameserver.Request{
		Match: f.match, Members: []gameserver.Member{f.member}, Region: f.region, StayInRegion: f.stayInRegion,
		TTLSeconds: int(f.ttl / time.Second),
	})
	if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
		return fmt.Errorf("%w: if the broker printed a pin when it started, give it as --broker-pin", err)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%w: start a broker (culvert dev), or name one with --broker", err)
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(tickets[0])
}

const needAPIKey = "CULVERT_API_KEY (a key from the broker's CULVERT_API_KEYS; culvert dev prints one)"

// gameServerFlags are those of every command that calls a broker as a game server does.
type gameServerFlags struct{ gameserver.Config }

func (f *gameServerFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.BrokerURL, "broker", fmt.Sprintf("http://127.0.0.1:%d", broker.DefaultPort), "`URL` of the broker")
	flags.StringVar(&f.BrokerPin, "broker-pin", "", brokerPinUsage)
	flags.BoolVar(&f.AllowPlaintext, "plaintext", false, "allow an http:// broker off loopback")
}

// connect names the command's other needs beside a missing key.
func (f *gameServerFlags) connect(others ...need) (_ *gameserver.Client, err error) {
	if f.APIKey, err = settings.Secret(settings.APIKeyVariable); err != nil {
		return nil, err
	}
	if err := require(append(others, need{f.APIKey != "", needAPIKey})...); err != nil {
		return nil, err
	}
	return gameserver.NewClient(f.Config)
}
