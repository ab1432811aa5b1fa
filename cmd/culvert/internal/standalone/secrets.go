package standalone

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"runtime"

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

// localDir, if the current folder has it, holds secrets that game servers already rely on.
const localDir = "culvert-data"

// defaultDir returns the data directory of a server that was given none, and whether that is [localDir].
func defaultDir() (dir string, local bool, err error) {
	if info, err := os.Stat(localDir); err == nil && info.IsDir() {
		dir, err = filepath.Abs(localDir)
		return dir, true, err
	}
	dir, err = stateDir()
	return dir, false, err
}

// keepDefaultSecrets is [keepSecrets] for [defaultDir], and also returns that directory.
func keepDefaultSecrets(fresh secrets, log *slog.Logger) (secrets, string, error) {
	dir, local, err := defaultDir()
	if err != nil {
		return secrets{}, "", err
	}
	kept, err := keepSecrets(dir, fresh)
	if err != nil || !local {
		return kept, dir, err
	}
	state, stateErr := stateDir()
	if stateErr == nil {
		stateErr = copySecrets(state, kept)
	}
	if stateErr != nil {
		log.Warn("a start from another folder will not have this key and pin: name this directory as --data-dir",
			"directory", dir, "error", stateErr)
	}
	return kept, dir, nil
}

// copySecrets never replaces other secrets, which another server may be using.
func copySecrets(dir string, s secrets) error {
	kept, err := keepSecrets(dir, s)
	if err == nil && (!kept.signingKey.Equal(s.signingKey) || kept.relaySecret != s.relaySecret) {
		return fmt.Errorf("%s holds other secrets: if no server uses them, delete it and start again from here",
			filepath.Join(dir, secretsName))
	}
	return err
}

// stateDir is not under [os.UserConfigDir] on Linux or Windows, as people copy that from machine to machine.
func stateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "culvert"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil { // systemd gives root's services no HOME
		if account, err := user.Current(); err == nil {
			home = account.HomeDir
		}
	}
	if !filepath.IsAbs(home) {
		return "", errors.New("this user has no home directory to keep its data under: choose a --data-dir")
	}
	switch runtime.GOOS {
	case "windows":
		return filepath.Join(cmp.Or(os.Getenv("LocalAppData"), filepath.Join(home, "AppData", "Local")), "culvert"), nil
	case "darwin":
		return filepath.Join(home, "Library", "Application Support", "culvert"), nil
	}
	return filepath.Join(home, ".local", "state", "culvert"), nil
}
