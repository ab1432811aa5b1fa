package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/cmd/culvert/internal/playground"
	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/cmd/culvert/internal/standalone"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
	"github.com/culvert/culvert/internal/control/webhook"
	"github.com/culvert/culvert/relay"
)

func devCommand() *cobra.Command {
	flags := pairFlags{server: serverFlags{bind: "127.0.0.1"}}
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a broker and a relay on loopback, with no set-up",
		Long: `Run a broker and one relay (region "local") on loopback, and print what to try next.
The broker's URL shows a playground, which uses pipes from a browser.
It prints every event, and posts them too if CULVERT_WEBHOOKS has a URL.

Its keys are made on the spot and last as long as the process, unless they are set:
CULVERT_API_KEYS (or CULVERT_API_KEY), CULVERT_RELAY_SECRET, CULVERT_SIGNING_KEY,
CULVERT_ADMIN_TOKEN, BLITZ_RELAY_CONNECTION_KEY, BLITZ_RELAY_HTTP_ADMIN_TOKEN.`,
		Example: `  culvert dev
  CULVERT_API_KEYS=my-dev-key culvert dev --broker-port 0 --pipe-port 0 --port 0 --http-port 0`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := flags.config()
			if err != nil {
				return err
			}
			if err := fillDevSecrets(&config.Broker, config.Relay.Rooms); err != nil {
				return err
			}
			config.Broker.OnEvent = printEvent
			var pair *standalone.Server
			config.Broker.Middleware = playground.Playground{
				APIKey: config.Broker.APIKeys[0].Key,
				URLs:   func() []string { return append(relayURLs(pair.Relay), pair.Broker.URL()) },
			}.Wrap
			if pair, err = standalone.New(config); err != nil {
				return err
			}
			dev := service{server: pair, ready: pair.Ready(), whenReady: describeDev(pair, config), showsSecrets: true}
			return dev.run(cmd.Context(), &flags.server)
		},
	}
	flags.server.registerLogLevel(cmd.Flags())
	flags.broker.registerPorts(cmd.Flags())
	flags.relay.registerPorts(cmd.Flags())
	flags.relay.rooms.registerWebPort(cmd.Flags(), webPortSame)
	return cmd
}

func printEvent(event api.Event) {
	data, _ := json.Marshal(event.Data) // it holds only text and numbers
	_, _ = fmt.Fprintf(output.stdout, "%s %s\n", event.Type, terminal.Printable(string(data)))
}

// fillDevSecrets makes the secrets that dev prints. It reuses the key that this shell's culvert token would send.
func fillDevSecrets(config *broker.Config, rooms *relay.RoomConfig) error {
	rooms.ConnectionKey = cmp.Or(rooms.ConnectionKey, rand.Text())
	rooms.AdminToken = cmp.Or(rooms.AdminToken, rand.Text())
	config.AdminToken = cmp.Or(config.AdminToken, rand.Text())
	if len(config.RelaySecrets) == 0 {
		config.RelaySecrets = []string{rand.Text()}
	}
	if len(config.APIKeys) > 0 {
		return nil
	}
	key, err := settings.Secret(settings.APIKeyVariable)
	config.APIKeys = []broker.APIKey{{App: "default", Key: cmp.Or(key, rand.Text())}}
	return err
}

const nextSteps = `
Open the playground in two tabs, and chat, talk, share a camera or drop a file:

  %[1]s/

Or get two tickets:

  export CULVERT_BROKER=%[1]s CULVERT_API_KEY=%[2]s
  culvert token --match demo --pipe chat --player alice > alice.json
  culvert token --match demo --pipe chat --player bob > bob.json

Then run each of these in a terminal of its own, and type:

  culvert pipe --ticket alice.json --transport quic
  culvert pipe --ticket bob.json --transport websocket

From a checkout, "go run ./cmd/culvert" stands in for "culvert".
`

func describeDev(pair *standalone.Server, config standalone.Config) string {
	key, rooms := config.Broker.APIKeys[0].Key, config.Relay.Rooms
	return describePair(pair) +
		row("API key", key) + row("Webhook secret", webhook.KeyOf(key).Secret()) + row("Relay secret", config.Broker.RelaySecrets[0]) +
		row("Connection key", rooms.ConnectionKey) + row("Room API token", rooms.AdminToken) +
		row("Console", pair.Broker.URL()+"/console") + row("Console token", config.Broker.AdminToken) +
		fmt.Sprintf(nextSteps, pair.Broker.URL(), shellWord(key))
}

var plainWord = regexp.MustCompile(`^[\w.-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
