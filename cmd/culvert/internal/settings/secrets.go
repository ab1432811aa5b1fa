package settings

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/util/textfile"
)

// The variables that hold secrets. Each has a twin, with _FILE appended, that names a file instead.
const (
	APIKeyVariable      = "CULVERT_API_KEY"
	APIKeysVariable     = "CULVERT_API_KEYS"
	RelaySecretVariable = "CULVERT_RELAY_SECRET"
	SigningKeyVariable  = "CULVERT_SIGNING_KEY"
	BrokerAdminVariable = "CULVERT_ADMIN_TOKEN"

	brokerPinVariable = "CULVERT_BROKER_PIN" // no secret, but it is handed out with one

	redisVariable            = "CULVERT_REDIS"
	RedisPasswordVariable    = "CULVERT_REDIS_PASSWORD"
	SentinelPasswordVariable = "CULVERT_REDIS_SENTINEL_PASSWORD"

	ConnectionKeyVariable = "BLITZ_RELAY_CONNECTION_KEY"
	AdminTokenVariable    = "BLITZ_RELAY_HTTP_ADMIN_TOKEN"
)

// Secret returns a variable's value, or the one in the file that its _FILE twin names, or "" if neither is set.
func Secret(name string) (string, error) {
	secret, err := readOne(name, textfile.Value, textfile.Line)
	if name == BrokerAdminVariable && errors.Is(err, textfile.ErrOnlyComments) {
		return "", nil // commenting the token out revokes it
	}
	if name == BrokerAdminVariable || name == AdminTokenVariable {
		judge(name, secret)
	}
	if name != redisVariable { // only its password is secret, and that is hidden in any URL
		Secrets.Add(secret)
	}
	return secret, err
}

// ExactSecret is [Secret] for a key that a shipped game sends, and which therefore cannot be changed. It keeps the
// spaces around a variable's value, a quote with no partner, and a # after the start of a line.
func ExactSecret(name string) (string, error) {
	exact := func(text string) (string, error) {
		if inside, quoted := textfile.Unquote(text); quoted {
			return inside, nil
		}
		return text, nil
	}
	return readOne(name, exact, exact)
}

func readOne(name string, cleanVariable, cleanLine func(string) (string, error)) (string, error) {
	text, source, err := readText(name)
	if err != nil || text == "" {
		return "", err
	}
	clean := cleanVariable
	if source != name || strings.Contains(strings.TrimSpace(text), "\n") { // as NAME=$(cat file) has
		text, clean = strings.TrimSpace(textfile.WithoutComments(text)), cleanLine
		if text == "" {
			return "", fmt.Errorf("%s %w", source, textfile.ErrOnlyComments)
		}
		if strings.Contains(text, "\n") {
			return "", fmt.Errorf("%s holds several lines: leave one secret, and start the other lines with #", source)
		}
	}
	secret, err := clean(text)
	switch {
	case err != nil:
		return "", fmt.Errorf("%s %w", source, err)
	case secret == "":
		return "", fmt.Errorf("%s holds only quotes: put the secret between them", source)
	}
	return secret, nil
}

func readList(name string, clean func(string) (string, error)) ([]string, error) {
	text, source, err := readText(name)
	if err != nil || text == "" {
		return nil, err
	}
	return parseList(text, source, clean)
}

func parseList(text, source string, clean func(string) (string, error)) ([]string, error) {
	items, err := textfile.List(text, clean)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", source, err)
	case len(items) == 0:
		return nil, fmt.Errorf("%s holds only separators or comments: put a secret in it, in quotes if it starts with #", source)
	}
	return items, nil
}

var assignment = regexp.MustCompile(`(?m)^\s*(export )?(CULVERT|BLITZ_RELAY)_[A-Z_]+\s*=`)

// Text returns a variable's text, or that of its twin's file, as it was written.
func Text(name string) (string, error) {
	text, _, err := readText(name)
	return text, err
}

// readText returns the text of a variable or of its twin's file, and the name of whichever is set.
func readText(name string) (text, source string, _ error) {
	text, source = os.Getenv(name), sourceOf(name)
	switch value, path := lookup(name), lookup(name+"_FILE"); {
	case path == "" && value == "":
		return "", source, nil
	case path != "" && value != "":
		return "", source, fmt.Errorf("both %s and %[1]s_FILE are set: unset one", name)
	case path != "":
		content, err := textfile.Read(path)
		if err != nil {
			return "", source, fmt.Errorf("%s: %w", source, err)
		}
		if text = string(content); text == "" {
			return "", source, fmt.Errorf("%s: %s is empty: put the secret in it", source, path)
		}
	}
	if assignment.MatchString(text) {
		return "", source, fmt.Errorf("%s holds a variable's name and =: leave only the value", source)
	}
	return text, source, nil
}

// sourceOf names a variable's _FILE twin if that is set, and otherwise the variable.
func sourceOf(name string) string {
	if lookup(name+"_FILE") != "" {
		return name + "_FILE"
	}
	return name
}

// HasSecret reports whether a variable or its _FILE twin is set.
func HasSecret(name string) bool { return lookup(name) != "" || lookup(name+"_FILE") != "" }

// RelaySecrets returns the relay secrets, if any are set. Commas or line ends separate them.
func RelaySecrets() ([]string, error) {
	secrets, err := readList(RelaySecretVariable, textfile.Value)
	for _, secret := range secrets {
		judge(RelaySecretVariable, secret)
	}
	Secrets.Add(secrets...)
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
	case path == variable && strings.Contains(variable, "-----BEGIN"):
		return parseKeys("signing key", SigningKeyVariable, []byte(textfile.WithoutComments(variable)))
	}
	return readKeys("signing key", path)
}

func readKeys(role, path string) ([]ed25519.PrivateKey, error) {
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

// RedisURL returns the value of --redis or, without that, of its variable. Only the variable may hold a password,
// because every user of a machine can read a command line.
func RedisURL(flag string) (string, error) {
	if flag == "" {
		return Secret(redisVariable)
	}
	if hasPassword(flag) {
		return "", errors.New("--redis holds a password, which ps would show: put it in " + RedisPasswordVariable +
			" or " + SentinelPasswordVariable + ", or the whole URL in " + redisVariable)
	}
	return flag, nil
}

// hasPassword does not use [net/url], which cannot read a list of hosts.
func hasPassword(url string) bool {
	if _, rest, ok := strings.Cut(url, "://"); ok {
		url = rest
	}
	credentials := url[:max(strings.LastIndexByte(url, '@'), 0)]
	return strings.Contains(credentials, ":") || strings.Contains(url, "password=")
}
