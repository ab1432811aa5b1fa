// Package fleetsecrets makes a fleet's secrets, in a folder for each part that needs some.
package fleetsecrets

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/util/textfile"
)

// Keep makes what is missing under dir, and returns the broker's pin. The broker's folder is the original, and the others
// are written from it each time.
func Keep(dir string) (pin string, err error) {
	given, err := givenSecrets()
	if err != nil {
		return "", err
	}
	f := folder{dir: dir}
	f.original("signing.pem", given[settings.SigningKeyVariable], string(token.EncodeKey(token.GenerateKey())))
	f.original("admin-token", given[settings.BrokerAdminVariable], rand.Text())
	apiKeys := f.original("api-keys", given[settings.APIKeysVariable], "mygame:"+rand.Text())
	f.write("relay/relay-secret", f.original("relay-secret", given[settings.RelaySecretVariable], rand.Text()))
	redisFile := f.original("redis-password", given[settings.RedisPasswordVariable], rand.Text())
	if f.err != nil {
		return "", f.err
	}
	// The broker drops quotes and comments from its file, and Redis does not.
	redisPassword, err := textfile.Line(textfile.WithoutComments(redisFile))
	if err != nil {
		return "", fmt.Errorf("%s %w", filepath.Join(dir, "broker", "redis-password"), err)
	}
	f.write("redis/redis-password", redisPassword)

	signing, err := settings.SigningKeys(filepath.Join(dir, "broker", "signing.pem"))
	if err != nil {
		return "", err
	}
	if _, pin, err = trust.BrokerIdentity(token.IdentitySeed(signing[0])); err != nil {
		return "", err
	}
	f.write("relay/broker-pin", pin)
	f.write("game/broker-pin", pin)
	keys, err := settings.ParseAPIKeys(apiKeys)
	if err != nil {
		return "", err
	}
	f.write("game/api-key", firstKey(keys))
	return pin, f.err
}

// givenSecrets returns each variable's text. It checks them before any is written, as a mistake must not replace a good secret.
func givenSecrets() (map[string]string, error) {
	signing, err := settings.SigningKeys("")
	if err != nil {
		return nil, err
	}
	given := map[string]string{}
	for _, key := range signing {
		given[settings.SigningKeyVariable] += string(token.EncodeKey(key))
	}
	for _, name := range []string{settings.BrokerAdminVariable, settings.APIKeysVariable, settings.RelaySecretVariable, settings.RedisPasswordVariable} {
		if given[name], err = settings.Text(name); err != nil {
			return nil, err
		}
	}
	_, badKeys := settings.APIKeys()
	_, badSecrets := settings.RelaySecrets()
	return given, errors.Join(badKeys, badSecrets, quote(given, settings.BrokerAdminVariable), quote(given, settings.RedisPasswordVariable))
}

// quote keeps a secret whole in its file, where a # would start a comment as it does not in a variable.
func quote(given map[string]string, name string) error {
	secret, err := settings.Secret(name)
	if err != nil || secret == "" {
		return err
	}
	var ok bool
	if given[name], ok = textfile.AsLine(secret); !ok {
		return fmt.Errorf("%s holds a # and every kind of quote, so no file can hold it: choose another", name)
	}
	return nil
}

func firstKey(keys []broker.APIKey) string {
	if len(keys) == 0 {
		return ""
	}
	return keys[0].Key
}

// folder does nothing after its first error.
type folder struct {
	dir string
	err error
}

// original returns a secret of the broker's: the given one, or else the one that it has, or else the fresh one.
func (f *folder) original(name, given, fresh string) string {
	name = filepath.Join("broker", name)
	var err error
	if given == "" {
		var kept []byte
		if kept, err = textfile.Read(filepath.Join(f.dir, name)); err == nil {
			return string(kept)
		} else if errors.Is(err, fs.ErrNotExist) {
			given, err = fresh, nil
		}
	}
	if f.err == nil {
		f.err = err
	}
	f.write(name, given)
	return given
}

func (f *folder) write(name, secret string) {
	if f.err != nil {
		return
	}
	path := filepath.Join(f.dir, name)
	if f.err = os.MkdirAll(filepath.Dir(path), 0o700); f.err == nil {
		f.err = textfile.Save(path, []byte(strings.TrimSpace(secret)+"\n"))
	}
	if f.err != nil {
		f.err = fmt.Errorf("keep the secrets in --dir, which must be writable: %w", f.err)
	}
}
