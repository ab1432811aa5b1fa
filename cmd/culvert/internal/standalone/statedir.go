package standalone

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
)

// localDir, if the current folder has it, holds secrets that game servers already rely on.
const localDir = "culvert-data"

// keepDefaultSecrets is [keepSecrets] for the user's state directory, and also returns the directory that it used.
func keepDefaultSecrets(fresh secrets, log *slog.Logger) (secrets, string, error) {
	state, stateErr := stateDir()
	if info, err := os.Stat(localDir); err != nil || !info.IsDir() {
		if stateErr != nil {
			return secrets{}, "", stateErr
		}
		kept, err := keepSecrets(state, fresh)
		return kept, state, err
	}
	local, err := filepath.Abs(localDir)
	if err != nil {
		return secrets{}, "", err
	}
	kept, err := keepSecrets(local, fresh)
	if err != nil {
		return secrets{}, "", err
	}
	if stateErr == nil {
		stateErr = copySecrets(state, kept)
	}
	if stateErr != nil {
		log.Warn("a start from another folder will not have this key and pin: name this directory as --data-dir",
			"directory", local, "error", stateErr)
	}
	return kept, local, nil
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
		return "", errors.New("this user has no home directory to keep the secrets under: choose a --data-dir")
	}
	switch runtime.GOOS {
	case "windows":
		return filepath.Join(cmp.Or(os.Getenv("LocalAppData"), filepath.Join(home, "AppData", "Local")), "culvert"), nil
	case "darwin":
		return filepath.Join(home, "Library", "Application Support", "culvert"), nil
	}
	return filepath.Join(home, ".local", "state", "culvert"), nil
}
