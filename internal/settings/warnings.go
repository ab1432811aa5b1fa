package settings

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/culvert/culvert/internal/spelling"
)

// minSecretLength puts a random secret far beyond guessing, even in hex.
const minSecretLength = 16

var secretVariables = []string{
	APIKeyVariable, APIKeysVariable, RelaySecretVariable, SigningKeyVariable, BrokerAdminVariable,
	redisVariable, RedisPasswordVariable, SentinelPasswordVariable,
}

// notSettings matches what Kubernetes sets for each Service, and the switches of this project's tests.
var notSettings = regexp.MustCompile(`_SERVICE_(HOST|PORT)|_PORT_\d+_|^CULVERT_TEST_`)

// UnknownVariables has a line for each CULVERT_ variable that is set, and is neither a secret nor one of the flags.
func UnknownVariables(flags []string) (warnings []string) {
	var known []string // without the prefix, which would make every name resemble every other
	for _, flag := range flags {
		known = append(known, strings.TrimPrefix(variableOf(flag), prefix))
	}
	for _, secret := range secretVariables {
		secret = strings.TrimPrefix(secret, prefix)
		known = append(known, secret, secret+"_FILE")
	}
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, _, _ := strings.Cut(entry, "=")
		short, ours := strings.CutPrefix(name, prefix)
		if value := lookup(name); !ours || value == "" || slices.Contains(known, short) ||
			notSettings.MatchString(name) || isMeantForOthers("", value) {
			continue
		}
		warning := name + " is not a setting, and is ignored"
		if meant := spelling.Nearest(short, known); meant != "" {
			warning += ": did you mean " + prefix + meant + "?"
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

// WeakSecrets has a line for each variable that holds a secret short enough to guess. The connection key is not one,
// since it ships in the game. Whoever needs a secret reports that it cannot be read.
func WeakSecrets() (warnings []string) {
	check := func(name, secret string) {
		warning := fmt.Sprintf("%s holds a secret of under %d characters, which could be guessed: make one with openssl rand -hex 32",
			name, minSecretLength)
		if secret != "" && len(secret) < minSecretLength && !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	if canReadAgain(APIKeysVariable) {
		keys, _ := APIKeys()
		for _, key := range keys {
			check(APIKeysVariable, key.Key)
		}
	}
	if canReadAgain(RelaySecretVariable) {
		secrets, _ := RelaySecrets()
		for _, secret := range secrets {
			check(RelaySecretVariable, secret)
		}
	}
	for _, name := range []string{BrokerAdminVariable, AdminTokenVariable} {
		if canReadAgain(name) {
			token, _ := Secret(name)
			check(name, token)
		}
	}
	return warnings
}

// canReadAgain is false for a secret that came through a named pipe, where a second read would wait for ever.
func canReadAgain(name string) bool {
	info, err := os.Stat(lookup(name + "_FILE"))
	return err != nil || info.Mode().IsRegular()
}
