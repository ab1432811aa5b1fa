package settings

import (
	"fmt"
	"slices"
	"sync"
)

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
