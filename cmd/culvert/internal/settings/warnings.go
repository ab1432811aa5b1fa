package settings

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/culvert/culvert/internal/util/spelling"
)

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
