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
	BrokerAdminVariable = "CULVERT_ADMIN_TOKEN"

	redisVariable            = "CULVERT_REDIS"
	RedisPasswordVariable    = "CULVERT_REDIS_PASSWORD"
	SentinelPasswordVariable = "CULVERT_REDIS_SENTINEL_PASSWORD"

	ConnectionKeyVariable = "BLITZ_RELAY_CONNECTION_KEY"
	AdminTokenVariable    = "BLITZ_RELAY_HTTP_ADMIN_TOKEN"
)

// Secret returns a variable's value, or the text of the file that its _FILE twin names, or "" if neither is set.
func Secret(name string) (string, error) {
	secret, err := readSecret(name)
	if name == BrokerAdminVariable || name == AdminTokenVariable {
		judge(name, secret)
	}
	return secret, err
}

func readSecret(name string) (string, error) {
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
	for _, key := range keys {
		judge(APIKeysVariable, key.Key)
	}
	return keys, nil
}

// RelaySecrets returns the relay secrets, if any are set. Commas or line ends separate them.
func RelaySecrets() ([]string, error) {
	text, err := Secret(RelaySecretVariable)
	var secrets []string
	for entry := range strings.SplitSeq(strings.ReplaceAll(text, "\n", ","), ",") {
		if entry = strings.TrimSpace(entry); entry != "" {
			judge(RelaySecretVariable, entry)
			secrets = append(secrets, entry)
		}
	}
	if text != "" && len(secrets) == 0 {
		return nil, errors.New(RelaySecretVariable + " holds only separators: put a secret in it")
	}
	return secrets, err
}

// IdentityKey returns the one key in the file at path, or nil with no path.
func IdentityKey(path string) (ed25519.PrivateKey, error) {
	if path == "" {
		return nil, nil
	}
	keys, err := readKeys("identity key", path)
	if err != nil {
		return nil, err
	}
	if len(keys) > 1 {
		return nil, fmt.Errorf("%s holds %d keys: give --identity-key a file with only the one behind the pin",
			path, len(keys))
	}
	return keys[0], nil
}

// SigningKeys returns the keys in the file at path or, with no path, those that the environment gives, if any.
// The variable may name a file, as its flag does, or hold the PEM itself.
func SigningKeys(path string) ([]ed25519.PrivateKey, error) {
	variable := lookup(SigningKeyVariable)
	path = cmp.Or(path, variable, lookup(SigningKeyVariable+"_FILE"))
	switch {
	case path == "":
		return nil, nil
	case path == variable && isPEM(variable):
		return parseKeys("signing key", SigningKeyVariable, []byte(variable))
	}
	return readKeys("signing key", path)
}

func isPEM(text string) bool { return strings.Contains(text, "-----BEGIN") }

func readKeys(role, path string) ([]ed25519.PrivateKey, error) {
	if isPEM(path) { // the error from opening it would print the key
		return nil, fmt.Errorf("the %s was given in place of its file's name: save it, and give the path", role)
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("read the %s (culvert keygen makes one): %w", role, err)
	}
	return parseKeys(role, path, text)
}

func parseKeys(role, source string, text []byte) ([]ed25519.PrivateKey, error) {
	keys, err := token.ParseKeys(text)
	if err != nil {
		return nil, fmt.Errorf("the %s in %s: %w", role, source, err)
	}
	return keys, nil
}
