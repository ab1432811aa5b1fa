package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/culvert/culvert/internal/settings"
	"github.com/culvert/culvert/relay"
)

const (
	brokerPinUsage   = "`PIN` that a broker with no certificate prints when it starts"
	needRoomsOrPipes = needConnectionKey + " for rooms, or " + needBroker + " with " + needRelaySecret + " for pipes"
)

func relayCommand() *cobra.Command {
	var server serverFlags
	var flags relayFlags
	var brokerURL, brokerPin string
	cmd := &cobra.Command{
		Use:   "relay",
		Short: "Run a relay, which carries players' traffic",
		Long: `Run a relay. It carries rooms, pipes or both.

Rooms are Blitz Relay's, with its flags. They need BLITZ_RELAY_CONNECTION_KEY and,
unless HTTP is off, BLITZ_RELAY_HTTP_ADMIN_TOKEN.

Pipes go over QUIC and WebSocket. They need --broker, and the broker's
CULVERT_RELAY_SECRET. The relay waits for a broker that is not up yet, and prints
"Ready." once it is known. With no certificate it makes its own, which tickets pin.

Each secret has a _FILE twin.`,
		Example: `  BLITZ_RELAY_CONNECTION_KEY=my-game BLITZ_RELAY_HTTP_ADMIN_TOKEN_FILE=admin.token culvert relay

  export CULVERT_RELAY_SECRET_FILE=relay.secret
  culvert relay --broker https://broker.example.com:7700 --broker-pin PIN \
    --region eu --public-host eu1.example.com`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := flags.config(&server)
			if err != nil {
				return err
			}
			config.BrokerURL, config.BrokerPin, config.AllowPlaintext = brokerURL, brokerPin, server.plaintext
			config.Rooms = ifKeySet(config.Rooms)
			if err := require(
				need{config.Rooms != nil || brokerURL != "", needRoomsOrPipes},
				need{brokerURL == "" || config.RelaySecret != "", needRelaySecret},
				adminTokenNeed(config.Rooms),
			); err != nil {
				return err
			}
			r, err := relay.New(config)
			if err != nil {
				return err
			}
			announce(describeRelay(r))
			return runAndAnnounce(cmd.Context(), r.Run, r.Registered(), readyLine)
		},
	}
	server.register(cmd.Flags())
	flags.register(cmd.Flags(), "default")
	cmd.Flags().StringVar(&brokerURL, "broker", "", "`URL` of the broker")
	cmd.Flags().StringVar(&brokerPin, "broker-pin", "", brokerPinUsage)
	return cmd
}

// relayFlags set up the relay of relay, serve and dev.
type relayFlags struct {
	pipePort           int
	region, publicHost string
	rooms              roomFlags
}

func (f *relayFlags) register(flags *pflag.FlagSet, defaultRegion string) {
	f.registerPorts(flags)
	flags.StringVar(&f.region, "region", defaultRegion, "`ID` of the relay's region")
	flags.StringVar(&f.publicHost, "public-host", "",
		"`HOST` that players dial (default the bound address, or one of this machine's)")
	f.rooms.register(flags)
}

func (f *relayFlags) registerPorts(flags *pflag.FlagSet) {
	flags.IntVar(&f.pipePort, "pipe-port", relay.DefaultPipePort, "UDP and TCP `PORT` for pipes; 0 picks a free one")
	f.rooms.registerPorts(flags)
}

// config names no broker, and leaves out the secrets that are not set.
func (f *relayFlags) config(server *serverFlags) (relay.Config, error) {
	secret, err := settings.Secret(settings.RelaySecretVariable)
	if err != nil {
		return relay.Config{}, err
	}
	rooms, err := f.rooms.config()
	return relay.Config{
		Bind: server.bind, PipePort: f.pipePort, PublicHost: f.publicHost, Region: f.region, RelaySecret: secret,
		TLSCert: server.tlsCert, TLSKey: server.tlsKey, Plaintext: server.plaintext,
		Rooms: rooms, Logger: server.logger(),
	}, err
}
