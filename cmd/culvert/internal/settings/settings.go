// Package settings reads the commands' configuration from the environment. A blank variable counts as unset,
// because Compose files and service units often pass one. Quotes around a value are dropped.
package settings

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/culvert/culvert/internal/util/textfile"
)

const prefix = "CULVERT_"

func variableOf(flag string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// FillFlags gives each flag that was not on the command line the value of its variable: CULVERT_PIPE_PORT for
// --pipe-port. It leaves --redis to [RedisURL].
func FillFlags(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := variableOf(flag.Name)
		value := lookup(name)
		if name == brokerPinVariable && sourceOf(name) != name && err == nil && !flag.Changed {
			value, err = readOne(name, textfile.Value, textfile.Line)
		}
		if err != nil || flag.Changed || value == "" || name == redisVariable || isMeantForOthers(flag.Name, value) {
			return
		}
		if hasOpenQuote(os.Getenv(name)) {
			err = fmt.Errorf("%s %w", name, textfile.ErrStrayQuote)
		} else if setErr := flags.Set(flag.Name, value); setErr != nil {
			err = fmt.Errorf("%s: %w", name, setErr)
		}
	})
	return err
}

// isMeantForOthers spots variables that share a flag's name by chance. CULVERT_VERSION is often an image's tag, and
// Kubernetes sets CULVERT_PORT to tcp://... or udp://... wherever a Service is named culvert.
func isMeantForOthers(flag, value string) bool {
	return flag == "version" || strings.HasPrefix(value, "tcp://") || strings.HasPrefix(value, "udp://")
}

// ClientDetails returns Blitz Relay's variable for --client-details.
func ClientDetails() string { return lookup("BLITZ_RELAY_CLIENT_DETAILS") }

func lookup(name string) string {
	value, _ := textfile.Unquote(os.Getenv(name))
	return strings.TrimSpace(value)
}

// hasOpenQuote is laxer than [textfile.Value], since a name may end in an apostrophe or start with a quoted word.
func hasOpenQuote(value string) bool {
	value = strings.TrimSpace(value)
	return strings.HasPrefix(value, "'") && strings.Count(value, "'") == 1 ||
		strings.Trim(value, `"`) != value && strings.Count(value, `"`) == 1
}
