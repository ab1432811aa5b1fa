package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/sdk/gameserver"
)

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
