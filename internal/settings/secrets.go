package settings

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/textfile"
	"github.com/culvert/culvert/internal/token"
)

// The variables that hold secrets. Each has a twin, with _FILE appended, that names a file instead.
const (
	APIKeyVariable      = "CULVERT_API_KEY"
	APIKeysVariable     = "CULVERT_API_KEYS"
	RelaySecretVariable = "CULVERT_RELAY_SECRET"
	SigningKeyVariable  = "CULVERT_SIGNING_KEY"

	ConnectionKeyVariable = "BLITZ_RELAY_CONNECTION_KEY"
	AdminTokenVariable    = "BLITZ_RELAY_HTTP_ADMIN_TOKEN"
)

// Secret returns a variable's value, or the text of the file that its _FILE twin names, or "" if neither is set.
func Secret(name string) (string, error) {
	value, path := lookup(name), lookup(name+"_FILE")
	switch {
	case path == "":
		return value, nil
	case value != "":
		return "", fmt.Errorf("both %s and %[1]s_FILE are set: unset one", name)
	}
	text, err := textfile.Read(path)
	if err != nil {
		return "", fmt.Errorf("%s_FILE: %w", name, err)
	}
	if len(text) == 0 {
		return "", fmt.Errorf("%s_FILE: %s is empty: put the secret in it", name, path)
	}
	return string(text), nil
}

// ExactSecret is [Secret], but keeps the spaces around a variable's value: a shipped game may send them.
func ExactSecret(name string) (string, error) {
	secret, err := Secret(name)
	if err == nil && lookup(name) != "" {
		return os.Getenv(name), nil
	}
	return secret, err
}

// HasSecret reports whether a variable or its _FILE twin is set.
func HasSecret(name string) bool { return lookup(name) != "" || lookup(name+"_FILE") != "" }

// APIKeys returns the keys that a broker accepts, if any are set. Commas or line ends separate them.
func APIKeys() ([]broker.APIKey, error) {
	text, err := Secret(APIKeysVariable)
	if err != nil {
		return nil, err
	}
	keys, err := broker.ParseAPIKeys(strings.ReplaceAll(text, "\n", ","))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", APIKeysVariable, err)
	}
	return keys, nil
}

// SigningKeys returns the keys in the file at path or, with no path, those that the environment gives, if any.
// The variable may name a file, as its flag does, or hold the PEM itself.
func SigningKeys(path string) ([]ed25519.PrivateKey, error) {
	variable := lookup(SigningKeyVariable)
	path = cmp.Or(path, variable, lookup(SigningKeyVariable+"_FILE"))
	switch isPEM := strings.Contains(path, "-----BEGIN"); {
	case path == "":
		return nil, nil
	case isPEM && path == variable:
		return parseKeys(SigningKeyVariable, []byte(variable))
	case isPEM: // the error from opening it would print the key
		return nil, errors.New("a signing key was given in place of its file's name: save it, and give the path")
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("read the signing key (culvert keygen makes one): %w", err)
	}
	return parseKeys(path, text)
}

func parseKeys(source string, text []byte) ([]ed25519.PrivateKey, error) {
	keys, err := token.ParseKeys(text)
	if err != nil {
		return nil, fmt.Errorf("the signing key in %s: %w", source, err)
	}
	return keys, nil
}
