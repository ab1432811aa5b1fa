package textfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Save replaces a file whole or not at all. Only its owner can read the new one.
func Save(path string, text []byte) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "draft-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.Write(text)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
