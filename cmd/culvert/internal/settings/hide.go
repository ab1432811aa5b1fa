package settings

import (
	"os"
	"slices"
	"strings"

	"github.com/culvert/culvert/internal/util/redact"
	"github.com/culvert/culvert/internal/util/textfile"
)

// Secrets knows every secret that has been read. Like the environment, it belongs to the process.
var Secrets redact.Secrets

// NoteSecrets adds to [Secrets] what the environment holds, whether or not this command reads it.
func NoteSecrets() {
	for _, name := range []string{
		APIKeyVariable, BrokerAdminVariable, RedisPasswordVariable, SentinelPasswordVariable, AdminTokenVariable,
	} {
		Secrets.Add(lookup(name))
	}
	// Whichever command needs a list that cannot be read says so.
	relaySecrets, _ := textfile.List(os.Getenv(RelaySecretVariable), textfile.Value)
	Secrets.Add(relaySecrets...)
	entries, _ := textfile.List(os.Getenv(APIKeysVariable), cleanAPIKey)
	for _, entry := range entries {
		_, key, _ := strings.Cut(entry, ":")
		Secrets.Add(key)
	}
}

// HideInError also hides whatever looks random in the arguments and variables. A secret that was put only in the
// wrong place is not known as one. Logs keep such values, as an id that was accepted may be random too.
func HideInError(message string, args []string) string {
	values := slices.Clone(args)
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, prefix) || strings.HasPrefix(name, "BLITZ_RELAY_") {
			values = append(values, lookup(name))
		}
	}
	var suspects redact.Secrets
	for _, value := range values {
		if flag, rest, joined := strings.Cut(value, "="); joined && strings.HasPrefix(flag, "-") && len(redact.RandomParts(flag)) == 0 {
			value = rest
		}
		suspects.Add(redact.RandomParts(value)...)
	}
	return suspects.Hide(Secrets.Hide(message))
}
