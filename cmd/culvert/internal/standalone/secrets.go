package standalone

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/util/textfile"
)

const (
	secretsName    = "secrets.json"
	secretsVersion = 1
)

type secrets struct {
	signingKey  ed25519.PrivateKey
	relaySecret string
}

type secretsFile struct {
	Version     int    `json:"version"`
	SigningKey  string `json:"signingKey"`
	RelaySecret string `json:"relaySecret"`
}

func newSecrets() secrets { return secrets{signingKey: token.GenerateKey(), relaySecret: rand.Text()} }

// keepSecrets returns the secrets in dir, after putting fresh ones there if it has none. A damaged file is never
// replaced, because the broker's pin would change with it.
func keepSecrets(dir string, fresh secrets) (secrets, error) {
	path := filepath.Join(dir, secretsName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createSecrets(path, fresh); err != nil {
			return secrets{}, fmt.Errorf("keep the secrets in %s (choose a writable --data-dir): %w", dir, err)
		}
	}
	text, err := textfile.Read(path)
	if err != nil {
		return secrets{}, fmt.Errorf("read the secrets in --data-dir: %w", err)
	}
	var file secretsFile
	err = json.Unmarshal(text, &file)
	if file.Version > secretsVersion {
		return secrets{}, fmt.Errorf("%s has format %d, and this build reads %d: upgrade culvert",
			path, file.Version, secretsVersion)
	}
	keys, keyErr := token.ParseKeys([]byte(file.SigningKey))
	if err != nil || keyErr != nil || file.Version != secretsVersion || file.RelaySecret == "" {
		return secrets{}, fmt.Errorf("%s is damaged: restore it, or delete it to get new secrets and a new pin", path)
	}
	return secrets{signingKey: keys[0], relaySecret: file.RelaySecret}, nil
}

// createSecrets makes the file appear whole or not at all. Of two processes that race, the first wins.
func createSecrets(path string, s secrets) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, secretsName+".*") // mode 0600
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	file := secretsFile{secretsVersion, string(token.EncodeKey(s.signingKey)), s.relaySecret}
	if err := errors.Join(json.NewEncoder(draft).Encode(file), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	// Linking never overwrites. Renaming is for file systems that have no links.
	if err := os.Link(draft.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		if err := os.Rename(draft.Name(), path); err != nil {
			return err
		}
	}
	if handle, err := os.Open(dir); err == nil {
		_, _ = handle.Sync(), handle.Close() // not every system can sync a directory
	}
	return nil
}
