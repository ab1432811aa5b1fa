package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/pipe"
)

const (
	// maxNamesakes bounds the files of one name, and maxGap the deleted ones that a search for a copy looks past.
	maxNamesakes = 10_000
	maxGap       = 100
)

// Folder is where received files go. Nothing outside it is read or written. It is safe for concurrent use.
type Folder struct {
	root *os.Root
	// movers are the ways to give a file its name without replacing another, best first.
	movers []func(root *os.Root, from, to string) error

	mu        sync.Mutex
	claims    map[string]*claim // by partial file
	nextSweep time.Time
}

// claim is one transfer's hold on a partial file.
type claim struct {
	evict    context.CancelCauseFunc
	released chan struct{}
}

// OpenFolder makes the directory if need be. Partial files that have not grown for 7 days are deleted now, and
// then as offers come.
func OpenFolder(dir string) (*Folder, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("make the folder for received files: %w", err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("open the folder for received files: %w", err)
	}
	f := &Folder{root: root, claims: map[string]*claim{}}
	f.movers = append(f.movers, renameExclusive, linkAndRemove, checkAndRename)
	f.sweep(time.Now())
	return f, nil
}

// Close releases the folder. Call it once every [Folder.Receive] has returned.
func (f *Folder) Close() error { return f.root.Close() }

// claim takes a partial file over. A sender that reconnects is often back before its old stream is seen to be dead.
func (f *Folder) claim(name string, evict context.CancelCauseFunc) (release func()) {
	mine := &claim{evict, make(chan struct{})}
	f.mu.Lock()
	earlier := f.claims[name]
	f.claims[name] = mine
	f.mu.Unlock()
	if earlier != nil {
		earlier.evict(pipe.ErrReplaced.Errorf("a newer offer of the same file took over"))
		<-earlier.released
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.claims[name] == mine {
			delete(f.claims, name)
		}
		close(mine.released)
	}
}

// findCopy returns the name under which the folder holds the offered file, if it does.
func (f *Folder) findCopy(ctx context.Context, o Offer) (name string, found bool) {
	for n, gap := 0, 0; n < maxNamesakes && gap < maxGap; n++ {
		name = numberedName(o.Name, n)
		if _, err := f.root.Lstat(name); err != nil {
			gap++
		} else if gap = 0; f.holds(ctx, name, o) {
			return name, true
		}
	}
	return "", false
}

// holds reports whether a name is a plain file with the offered content. A link never is.
func (f *Folder) holds(ctx context.Context, name string, o Offer) bool {
	if info, err := f.root.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() != o.Size {
		return false
	}
	file, err := f.root.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	hash := sha256.New()
	_, err = hashInto(ctx, hash, file)
	return err == nil && [sha256.Size]byte(hash.Sum(nil)) == o.SHA256
}

// publish gives a finished partial file the first free name, unless a racing transfer has saved the same content.
func (f *Folder) publish(ctx context.Context, p *partial, o Offer) (name string, err error) {
	for n := range maxNamesakes {
		name = numberedName(o.Name, n)
		switch err := f.move(p.name, name); {
		case err == nil:
			f.flushNames()
			return name, nil
		case !errors.Is(err, fs.ErrExist):
			return "", diskError(err)
		case f.holds(ctx, name, o):
			p.discard()
			return name, nil
		}
	}
	return "", ErrStorage.Errorf("the receiver has %d files of that name: use another", maxNamesakes)
}

// flushNames makes a new name outlast a power cut, on the systems that can flush a directory.
func (f *Folder) flushNames() {
	if dir, err := f.root.Open("."); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

// move fails with [fs.ErrExist] rather than replace anything. File systems refuse what they lack with all manner
// of errors, so any other failure leads to the next way.
func (f *Folder) move(from, to string) (err error) {
	for _, mover := range f.movers {
		if err = mover(f.root, from, to); err == nil || errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return err
}

func linkAndRemove(root *os.Root, from, to string) error {
	// A crash must not leave the saved file linked under a name that a later transfer would write to.
	aside := from + ".done"
	if err := root.Rename(from, aside); err != nil {
		return err
	}
	if err := root.Link(aside, to); err != nil {
		return errors.Join(err, root.Rename(aside, from))
	}
	_ = root.Remove(aside) // or else the sweep will
	return nil
}

var checkAndRenameMu sync.Mutex

// checkAndRename is the last resort, as it is atomic only within this process.
func checkAndRename(root *os.Root, from, to string) error {
	checkAndRenameMu.Lock()
	defer checkAndRenameMu.Unlock()
	if _, err := root.Lstat(to); err == nil {
		return fs.ErrExist
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return root.Rename(from, to)
}

// diskError puts a reason that the sender may hear before the system's error.
func diskError(err error) error {
	if slices.ContainsFunc(diskFullErrors, func(full error) bool { return errors.Is(err, full) }) {
		return fmt.Errorf("%w (%w)", ErrDiskFull.Errorf("the receiver's disk is full"), err)
	}
	return fmt.Errorf("%w (%w)", ErrStorage.Errorf("the receiver cannot store the file"), err)
}
