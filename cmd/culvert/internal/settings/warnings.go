package settings

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/culvert/culvert/internal/util/spelling"
)

var secretVariables = []string{
	APIKeyVariable, APIKeysVariable, RelaySecretVariable, SigningKeyVariable, BrokerAdminVariable,
	redisVariable, RedisPasswordVariable, SentinelPasswordVariable, webhooksVariable,
}

// notSettings matches what Kubernetes sets for each Service, and the switches of this project's tests.
var notSettings = regexp.MustCompile(`_SERVICE_(HOST|PORT)|_PORT_\d+_|^CULVERT_TEST_`)

// UnknownVariables has a line for each CULVERT_ variable that is set, and is neither a secret nor one of the flags.
func UnknownVariables(flags []string) (warnings []string) {
	known := []string{"BROKER_PIN_FILE"} // without the prefix, which would make every name resemble every other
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

// minSecretLength puts a random secret far beyond guessing, even in hex.
const minSecretLength = 16

// weak names the variables whose secrets were short when read. Like the environment, it belongs to the process.
var weak struct {
	sync.Mutex
	variables []string
}

// judge is for the secrets that a server checks callers against. The connection key is not one, as it ships in the game.
func judge(variable, secret string) {
	weak.Lock()
	defer weak.Unlock()
	if secret != "" && len(secret) < minSecretLength && !slices.Contains(weak.variables, variable) {
		weak.variables = append(weak.variables, variable)
	}
}

// WeakSecrets has a line for each variable that has given a secret short enough to guess since the last call.
func WeakSecrets() (warnings []string) {
	weak.Lock()
	defer weak.Unlock()
	for _, variable := range weak.variables {
		warnings = append(warnings, fmt.Sprintf(
			"%s holds a secret of under %d characters, which could be guessed: make one with openssl rand -hex 32",
			variable, minSecretLength))
	}
	weak.variables = nil
	return warnings
}
