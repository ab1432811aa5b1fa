package main

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/cmd/culvert/internal/standalone"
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
	var drainTimeout time.Duration
	cmd := &cobra.Command{
		Use:   "relay",
		Short: "Run a relay, which carries players' traffic",
		Long: `Run a relay. It carries rooms, pipes or both.

Rooms are Blitz Relay's, with its flags. They need BLITZ_RELAY_CONNECTION_KEY and,
unless HTTP is off, BLITZ_RELAY_HTTP_ADMIN_TOKEN. --web-port lets browsers in.

Pipes go over QUIC and WebSocket. They need --broker, and the broker's
CULVERT_RELAY_SECRET. The relay waits for a broker that is not up yet, and prints
"Ready." once it is known. With no certificate it makes its own, which tickets pin.

Each secret has a _FILE twin, and SIGHUP reads the relay secret's file again.

SIGTERM or Ctrl-C drains the relay: it takes nothing new, and stops once it is empty
or has moved its matches at --drain-timeout. Rooms cannot move, so it waits for them
until --room-drain-timeout. A second signal stops it at once.`,
		Example: `  BLITZ_RELAY_CONNECTION_KEY=my-game BLITZ_RELAY_HTTP_ADMIN_TOKEN_FILE=admin.token culvert relay

  export CULVERT_RELAY_SECRET_FILE=relay.secret
  culvert relay --broker https://broker.example.com:7700 --broker-pin PIN \
    --region eu --public-host eu1.example.com`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error {
			collectSooner()
			server.useDomain(cmd.Flags(), "pipe-port", &flags.pipePort)
			config, err := flags.config(&server)
			if err != nil {
				return err
			}
			if config.Domain, err = server.domainWithDataDir(); err != nil {
				return err
			}
			config.PublicHost = cmp.Or(config.PublicHost, standalone.PinnedHost(config.Domain.Name, config.Bind))
			config.BrokerURL, config.BrokerPin, config.AllowPlaintext = brokerURL, brokerPin, server.plaintext
			config.Rooms, config.DrainTimeout = ifKeySet(config.Rooms), drainTimeout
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
			return service{
				server: r, started: describeRelay(r), ready: r.Registered(), drain: r.Shutdown,
				reload: func() error {
					secret, err := relaySecret()
					if err != nil {
						return err
					}
					return r.Rekey(secret)
				},
			}.run(cmd.Context(), &server)
		},
	}
	server.register(cmd.Flags())
	server.registerDataDir(cmd.Flags())
	flags.register(cmd.Flags(), "default")
	flags.rooms.registerWebPort(cmd.Flags(), webPortOff)
	flags.rooms.registerDrainTimeout(cmd.Flags())
	cmd.Flags().StringVar(&brokerURL, "broker", "", "`URL` of the broker")
	cmd.Flags().StringVar(&brokerPin, "broker-pin", "", brokerPinUsage)
	cmd.Flags().DurationVar(&drainTimeout, "drain-timeout", relay.DefaultDrainTimeout,
		"how long a drain lets matches finish before it moves them")
	return cmd
}

// relayFlags set up the relay of relay, serve and dev.
type relayFlags struct {
	pipePort, publicPort, capacity, directMembers int
	hold                                          time.Duration
	id, region, regionName, publicHost            string
	publicPipeURL                                 string
	limits                                        relay.Limits
	rooms                                         roomFlags
}

func (f *relayFlags) register(flags *pflag.FlagSet, defaultRegion string) {
	f.registerPorts(flags)
	flags.StringVar(&f.region, "region", defaultRegion, "`ID` of the relay's region")
	flags.StringVar(&f.regionName, "region-name", "", "`NAME` of the region that players are shown (default its id)")
	flags.StringVar(&f.id, "relay-id", "", "`ID` that is unique in the fleet, and the same after a restart (default the public host and pipe port)")
	flags.IntVar(&f.capacity, "capacity", 0,
		fmt.Sprintf("`CONNECTIONS` at which the relay gets no new matches (default %d for each core; at most 90%% of --max-pipe-connections)", relay.DefaultCapacityPerCore))
	flags.DurationVar(&f.hold, "hold", relay.DefaultHold, "how long a member whose connection ends keeps its place and its messages")
	f.directMembers = relay.DefaultDirectMembers
	flags.Func("direct-members", "most `MEMBERS` in a pipe that has direct paths; 0 turns them off (default 4, at most 16)",
		func(text string) (err error) {
			if f.directMembers, err = strconv.Atoi(text); f.directMembers == 0 {
				f.directMembers = 1 // the relay takes 0 for its default
			}
			return err
		})
	flags.StringVar(&f.publicHost, "public-host", "",
		"`HOST` that players dial (default the bound address, or one of this machine's)")
	flags.IntVar(&f.publicPort, "public-port", 0, "`PORT` that players dial, where a NAT leads another to the pipe port (default that one)")
	flags.StringVar(&f.publicPipeURL, "public-pipe-url", "", "https:// `URL` at which a TLS proxy serves the TCP pipe port")
	registerRelayLimits(flags, &f.limits)
	f.rooms.register(flags)
}

func (f *relayFlags) registerPorts(flags *pflag.FlagSet) {
	flags.IntVar(&f.pipePort, "pipe-port", relay.DefaultPipePort, "UDP and TCP `PORT` for pipes; 0 picks a free one")
	f.rooms.registerPorts(flags)
}

// config names no broker, and leaves out the secrets that are not set.
func (f *relayFlags) config(server *serverFlags) (relay.Config, error) {
	secret, err := relaySecret()
	if err != nil {
		return relay.Config{}, err
	}
	rooms, err := f.rooms.config()
	return relay.Config{
		Bind: server.bind, PipePort: f.pipePort, PublicHost: f.publicHost, PublicPort: f.publicPort, Region: f.region, RelaySecret: secret,
		ID: f.id, RegionName: f.regionName, Capacity: f.capacity, Hold: f.hold, DirectMembers: f.directMembers,
		TLSCert: server.tlsCert, TLSKey: server.tlsKey, Plaintext: server.plaintext,
		PublicPipeURL: f.publicPipeURL, TrustedProxies: server.trustedProxies,
		Limits: f.limits, HTTPLimits: server.httpLimits, Rooms: rooms, Logger: server.logger(),
	}, err
}

// relaySecret is the first in the list, so that a relay can share its brokers' file. It is empty if none is set.
func relaySecret() (string, error) {
	secrets, err := settings.RelaySecrets()
	if len(secrets) == 0 {
		return "", err
	}
	return secrets[0], nil
}
