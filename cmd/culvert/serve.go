package main

import (
	"github.com/spf13/cobra"

	"github.com/culvert/culvert/cmd/culvert/internal/standalone"
)

func serveCommand() *cobra.Command {
	var flags pairFlags
	var dataDir string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker and a relay on one server",
		Long: `Run a broker and its relay in one process, for real use on one server.

It needs one or both of these. Each secret has a _FILE twin.
  CULVERT_API_KEYS            app:key,... for game servers that ask for tickets
  BLITZ_RELAY_CONNECTION_KEY  turns rooms on, with BLITZ_RELAY_HTTP_ADMIN_TOKEN

CULVERT_WEBHOOKS (app:URL,...) posts events to each game's backend.
CULVERT_ADMIN_TOKEN turns on the console, at / of the broker's URL.

It makes its signing key and relay secret once, unless they are given, and keeps
them in --data-dir. SIGHUP reads the files of given secrets again. Matches, kicks
and mutes are kept there too, so players return by themselves after a restart.

It needs no certificate or domain name: off loopback it serves TLS with a key of
its own, and prints the URL and the pin to give to the game server.
Browsers need --domain, which gets a certificate and serves everything on port 443.`,
		Example: `  export CULVERT_API_KEYS=mygame:$(openssl rand -hex 32)
  culvert serve --public-host 203.0.113.7 --data-dir /var/lib/culvert`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error {
			collectSooner()
			flags.server.useDomain(cmd.Flags(), "pipe-port", &flags.relay.pipePort)
			config, err := flags.config()
			if err != nil {
				return err
			}
			config.Relay.Rooms = ifKeySet(config.Relay.Rooms)
			if err := require(
				need{len(config.Broker.APIKeys) > 0 || config.Relay.Rooms != nil, needAPIKeys + ", or " + needConnectionKey},
				adminTokenNeed(config.Relay.Rooms),
			); err != nil {
				return err
			}
			config.DataDir, config.UseStateDir = dataDir, true
			config.Broker.Domain, config.Relay.Domain = flags.server.domain, flags.server.domain
			pair, err := standalone.New(config)
			if err != nil {
				return err
			}
			return service{
				server: pair, ready: pair.Ready(), whenReady: describePair(pair), drain: pair.Relay.ShutdownAfterRooms,
				reload: func() error { return flags.broker.reload(config.Broker, pair.Broker.Pin(), pair.Rekey) },
			}.run(cmd.Context(), &flags.server)
		},
	}
	flags.server.register(cmd.Flags())
	flags.broker.register(cmd.Flags())
	flags.relay.register(cmd.Flags(), "local")
	flags.relay.rooms.registerWebPort(cmd.Flags(), webPortSame)
	flags.relay.rooms.registerDrainTimeout(cmd.Flags())
	cmd.Flags().StringVar(&dataDir, "data-dir", "",
		"`DIR` that keeps the matches, certificate, signing key and relay secret (default the user's state directory, such as ~/.local/state/culvert)")
	return cmd
}

func describePair(pair *standalone.Server) string {
	return describeBroker(pair.Broker) + describeRelay(pair.Relay) + row("Data directory", pair.DataDir)
}

// pairFlags set up a broker and a relay in one process.
type pairFlags struct {
	server serverFlags
	broker brokerFlags
	relay  relayFlags
}

func (f *pairFlags) config() (config standalone.Config, err error) {
	if config.Broker, err = f.broker.config(&f.server); err != nil {
		return config, err
	}
	config.Relay, err = f.relay.config(&f.server)
	return config, err
}
