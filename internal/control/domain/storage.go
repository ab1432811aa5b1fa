package domain

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/culvert/culvert/internal/util/textfile"
)

// Storage keeps a few small values, none of them secret, for one server or for a fleet's brokers.
type Storage interface {
	// Load returns nil if there is no such value.
	Load(ctx context.Context, name string) ([]byte, error)
	Save(ctx context.Context, name string, value []byte) error
	// Exclusively runs the work, which takes at most so long, unless another server is running its own under that name.
	Exclusively(ctx context.Context, name string, most time.Duration, work func() error) error
}

// Folder is the storage of one server, under its data directory.
type Folder string

// InDataDir returns the folder for certificates.
func InDataDir(dir string) (Folder, error) {
	if dir == "" {
		return "", errors.New("a domain needs a data directory, or every start would order a certificate")
	}
	folder := filepath.Join(dir, "certificates")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", fmt.Errorf("keep certificates in --data-dir: %w", err)
	}
	return Folder(folder), nil
}

func (f Folder) path(name string) string { return filepath.Join(string(f), name+".json") }

// Load implements [Storage].
func (f Folder) Load(_ context.Context, name string) ([]byte, error) {
	data, err := os.ReadFile(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Save replaces the value whole or not at all.
func (f Folder) Save(_ context.Context, name string, value []byte) error {
	return textfile.Save(f.path(name), value)
}

// Exclusively implements [Storage].
func (Folder) Exclusively(_ context.Context, _ string, _ time.Duration, work func() error) error {
	return work()
}

// Seed returns the secret that a relay derives its keys from, and makes it the first time. A broker has one already.
func (f Folder) Seed(ctx context.Context) ([]byte, error) {
	const name, size = "_seed", 2 + 26 // no domain has an underscore; the value is a JSON string
	seed, err := f.Load(ctx, name)
	if err == nil && len(seed) != size {
		seed = []byte(`"` + rand.Text() + `"`)
		err = f.Save(ctx, name, seed)
	}
	return seed, err
}
