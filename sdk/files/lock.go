package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/culvert/culvert/internal/util/wait"
)

var errLocked = errors.New("another process has the file")

// lockedFile is open, and locked against other processes until it is closed.
type lockedFile struct {
	*os.File
	root *os.Root
	name string
}

// awaitLocked is openLocked, tried again for as long as another has the file.
func awaitLocked(ctx context.Context, root *os.Root, name string, retry time.Duration) (*lockedFile, error) {
	for {
		switch file, err := openLocked(root, name); {
		case err == nil:
			return file, nil
		case !errors.Is(err, errLocked):
			return nil, diskError(err)
		}
		if err := wait.Sleep(ctx, retry); err != nil {
			return nil, err
		}
	}
}

// openLocked makes the file if need be, and never follows a link.
func openLocked(root *os.Root, name string) (*lockedFile, error) {
	flags := os.O_RDWR
	if info, err := root.Lstat(name); err != nil {
		flags |= os.O_CREATE | os.O_EXCL
	} else if !info.Mode().IsRegular() {
		if err := root.Remove(name); err != nil {
			return nil, err
		}
		flags |= os.O_CREATE | os.O_EXCL
	}
	file, err := root.OpenFile(name, flags, 0o666)
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) && flags&os.O_CREATE == 0 {
		return nil, errLocked
	} else if err != nil {
		return nil, err
	}
	return lockOpen(root, name, file)
}

// lockOpen closes the file unless it gets the lock, and the name is still the file's: the last holder may have just
// published it.
func lockOpen(root *os.Root, name string, file *os.File) (*lockedFile, error) {
	if tryLock(file) {
		named, nameErr := root.Lstat(name)
		opened, fileErr := file.Stat()
		if nameErr == nil && fileErr == nil && os.SameFile(named, opened) {
			return &lockedFile{file, root, name}, nil
		}
	}
	_ = file.Close()
	return nil, errLocked
}

// lockExisting returns nil if the file is gone or in use.
func lockExisting(root *os.Root, name string) *lockedFile {
	file, err := root.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	locked, _ := lockOpen(root, name, file)
	return locked
}

func (l *lockedFile) discard() { _ = l.root.Remove(l.name) } // or else a later transfer will

func (l *lockedFile) discardIfEmpty() {
	if info, err := l.Stat(); err == nil && info.Size() == 0 {
		l.discard()
	}
}
