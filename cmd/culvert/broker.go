package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/cmd/culvert/internal/settings"
)

func brokerCommand() *cobra.Command {
	var server serverFlags
	var flags brokerFlags
	var redisURL string
	cmd := &cobra.Command{
		Use:   "broker",
		Short: "Run a broker, which issues tickets for its relays",
		Long: `Run a broker. It issues tickets and places each match on a relay.

It needs --signing-key and two variables, or their _FILE twins:
  CULVERT_API_KEYS      app:key,... for game servers; a bare key is app "default"
  CULVERT_RELAY_SECRET  admits relays; a list, while one replaces another

CULVERT_WEBHOOKS (app:URL,...) posts events to each game's backend.
CULVERT_ADMIN_TOKEN turns on the console, at /, and its routes. SIGHUP reads
the files of all these again.

Brokers that share --redis act as one. Its passwords come from CULVERT_REDIS_PASSWORD
and CULVERT_REDIS_SENTINEL_PASSWORD.

With no certificate it speaks plain HTTP when bound to loopback, and otherwise
TLS with a key of its own, whose pin it prints.`,
		Example: `  culvert keygen > signing.pem
  export CULVERT_API_KEYS=mygame:$(openssl rand -hex 32) CULVERT_RELAY_SECRET=$(openssl rand -hex 32)
  culvert broker --signing-key signing.pem`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error {
			server.useDomain(cmd.Flags(), "broker-port", &flags.port)
			config, err := flags.config(&server)
			if err != nil {
				return err
			}
			if config.Domain = server.domain; redisURL == "" {
				if config.Domain, err = server.domainWithDataDir(); err != nil {
					return err
				}
			}
			if err := readRedis(&config, redisURL); err != nil {
				return err
			}
			if err := require(
				need{len(config.SigningKeys) > 0, needSigningKey},
				need{len(config.APIKeys) > 0, needAPIKeys},
				need{len(config.RelaySecrets) > 0, needRelaySecret},
			); err != nil {
				return err
			}
			b, err := broker.New(config)
			if err != nil {
				return err
			}
			return service{
				server: b, started: describeBroker(b),
				reload: func() error { return flags.reload(config, b.Pin(), b.Rekey) },
			}.run(cmd.Context(), &server)
		},
	}
	server.register(cmd.Flags())
	server.registerDataDir(cmd.Flags())
	flags.register(cmd.Flags())
	cmd.Flags().StringVar(&redisURL, "redis", "",
		"`URL` of the shared store: redis://, redis+sentinel:// or redis+cluster:// (default this process's memory)")
	return cmd
}

func readRedis(config *broker.Config, flag string) (err error) {
	if config.RedisURL, err = settings.RedisURL(flag); err != nil {
		return err
	}
	if config.RedisPassword, err = settings.Secret(settings.RedisPasswordVariable); err != nil {
		return err
	}
	config.SentinelPassword, err = settings.Secret(settings.SentinelPasswordVariable)
	return err
}

// brokerFlags set up the broker of broker, serve and dev.
type brokerFlags struct {
	port                    int
	publicURL               string
	signingKey, identityKey string
	publicRoomList          bool
	limits                  broker.Limits
}

func (f *brokerFlags) register(flags *pflag.FlagSet) {
	f.registerPorts(flags)
	flags.StringVar(&f.publicURL, "public-url", "", "`URL` at which players reach the broker, to renew tickets")
	flags.StringVar(&f.signingKey, "signing-key", "", "PEM `FILE` of keys from culvert keygen; the first signs")
	flags.StringVar(&f.identityKey, "identity-key", "", "PEM `FILE` of the key behind the pin (default the signing key)")
	flags.BoolVar(&f.publicRoomList, "public-room-list", false, "let anyone list the listed rooms, with no API key")
	registerBrokerLimits(flags, &f.limits)
}

func (f *brokerFlags) registerPorts(flags *pflag.FlagSet) {
	flags.IntVar(&f.port, "broker-port", broker.DefaultPort, "TCP `PORT` of the broker; 0 picks a free one")
}

// config leaves out the secrets that are not set.
func (f *brokerFlags) config(server *serverFlags) (config broker.Config, err error) {
	config = broker.Config{
		Bind: server.bind, Port: f.port, PublicURL: f.publicURL, PublicRoomList: f.publicRoomList,
		TLSCert: server.tlsCert, TLSKey: server.tlsKey, Plaintext: server.plaintext,
		Limits: f.limits, HTTPLimits: server.httpLimits, TrustedProxies: server.trustedProxies, Logger: server.logger(),
	}
	if config.IdentityKey, err = settings.IdentityKey(f.identityKey); err != nil {
		return config, err
	}
	err = f.readSecrets(&config)
	return config, err
}

// readSecrets reads those that can change while the broker runs.
func (f *brokerFlags) readSecrets(config *broker.Config) (err error) {
	if config.SigningKeys, err = settings.SigningKeys(f.signingKey); err != nil {
		return err
	}
	if config.APIKeys, err = settings.APIKeys(); err != nil {
		return err
	}
	if config.RelaySecrets, err = settings.RelaySecrets(); err != nil {
		return err
	}
	if config.Webhooks, err = settings.Webhooks(); err != nil {
		return err
	}
	config.AdminToken, err = settings.Secret(settings.BrokerAdminVariable)
	return err
}

// reload gives rekey the config that the broker started with, and the secrets as they are now.
func (f *brokerFlags) reload(started broker.Config, pin string, rekey func(broker.Config) error) error {
	config := started
	if err := f.readSecrets(&config); err != nil {
		return err
	}
	if err := rekey(config); err != nil {
		return err
	}
	if len(config.APIKeys) == 0 && len(started.APIKeys) > 0 {
		config.Logger.Warn("no API key is left, so no game server can get tickets")
	}
	keys := config.SigningKeys
	if pin != "" && config.IdentityKey == nil && len(keys) > 0 && (len(keys) > 1 || !keys[0].Equal(started.SigningKeys[0])) {
		config.Logger.Warn("the pin will not survive a restart: give the key that the broker started with as --identity-key")
	}
	return nil
}
