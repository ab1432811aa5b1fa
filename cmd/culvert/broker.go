package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/settings"
)

func brokerCommand() *cobra.Command {
	var server serverFlags
	var flags brokerFlags
	cmd := &cobra.Command{
		Use:   "broker",
		Short: "Run a broker, which issues tickets for its relays",
		Long: `Run a broker. It issues tickets and places each match on a relay.

It needs --signing-key and two variables, or their _FILE twins:
  CULVERT_API_KEYS      app:key,... for game servers; a bare key is app "default"
  CULVERT_RELAY_SECRET  admits relays

With no certificate it speaks plain HTTP when bound to loopback, and otherwise
TLS with a key of its own, whose pin it prints.`,
		Example: `  culvert keygen > signing.pem
  export CULVERT_API_KEYS=mygame:$(openssl rand -hex 32) CULVERT_RELAY_SECRET=$(openssl rand -hex 32)
  culvert broker --signing-key signing.pem`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := flags.config(&server)
			if err != nil {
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
			announce(describeBroker(b) + readyLine)
			return b.Run(cmd.Context())
		},
	}
	server.register(cmd.Flags())
	flags.register(cmd.Flags())
	return cmd
}

// brokerFlags set up the broker of broker, serve and dev.
type brokerFlags struct {
	port                  int
	publicURL, signingKey string
}

func (f *brokerFlags) register(flags *pflag.FlagSet) {
	f.registerPorts(flags)
	flags.StringVar(&f.publicURL, "public-url", "", "`URL` at which players reach the broker, to renew tickets")
	flags.StringVar(&f.signingKey, "signing-key", "", "PEM `FILE` from culvert keygen")
}

func (f *brokerFlags) registerPorts(flags *pflag.FlagSet) {
	flags.IntVar(&f.port, "broker-port", broker.DefaultPort, "TCP `PORT` of the broker; 0 picks a free one")
}

// config leaves out the secrets that are not set.
func (f *brokerFlags) config(server *serverFlags) (config broker.Config, err error) {
	config = broker.Config{
		Bind: server.bind, Port: f.port, PublicURL: f.publicURL,
		TLSCert: server.tlsCert, TLSKey: server.tlsKey, Plaintext: server.plaintext,
		Logger: server.logger(),
	}
	if config.SigningKeys, err = settings.SigningKeys(f.signingKey); err != nil {
		return config, err
	}
	if config.APIKeys, err = settings.APIKeys(); err != nil {
		return config, err
	}
	secret, err := settings.Secret(settings.RelaySecretVariable)
	if secret != "" {
		config.RelaySecrets = []string{secret}
	}
	return config, err
}
