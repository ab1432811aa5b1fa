package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/pipe"
)

const (
	// maxNamesakes is how many files of one name are numbered in order.
	maxNamesakes = 10_000
	// stateDir holds receipts, reservations and the folder's lock. No safe name starts with a dot.
	stateDir = ".culvert-v1"
	// folderLockRetry spaces tries for the folder's lock, which is held only for moments.
	folderLockRetry = 5 * time.Millisecond
)

// Folder is where received files go. Nothing outside it is read or written. It is safe for concurrent use.
type Folder struct {
	root *os.Root
	// movers are the ways to give a file its name without replacing another, best first.
	movers []func(root *os.Root, from, to string) error
	// measure asks the system about the disk that a directory is on.
	measure func(*os.File) (disk, error)
	// makeDir makes the directory that holds the lock.
	makeDir func(name string, perm fs.FileMode) error
	// secret keeps senders from working out the margins that reserve adds.
	secret maphash.Seed
	// turn queues this process's transfers for the folder's lock.
	turn chan struct{}

	mu     sync.Mutex
	claims map[string]*claim // by partial file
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
	f := &Folder{
		root: root, measure: measureDisk, makeDir: root.MkdirAll,
		secret: maphash.MakeSeed(), turn: make(chan struct{}, 1), claims: map[string]*claim{},
	}
	f.movers = append(f.movers, renameExclusive, linkAndRemove, checkAndRename)
	f.clearExpired()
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

// lock keeps out other transfers, and other processes, while room is counted or a name is chosen.
func (f *Folder) lock(ctx context.Context) (unlock func(), err error) {
	select {
	case f.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	file, err := f.lockOrClear(ctx)
	if err != nil {
		<-f.turn
		return nil, err
	}
	return func() {
		_ = file.Close()
		<-f.turn
	}, nil
}

func (f *Folder) lockFile(ctx context.Context) (*lockedFile, error) {
	if err := f.makeDir(stateDir, 0o777); err != nil {
		return nil, diskError(err)
	}
	return awaitLocked(ctx, f.root, stateDir+"/lock", folderLockRetry)
}

// list calls visit with the path of each matching name in a directory, as far as it can be read.
func (f *Folder) list(dir string, pattern *regexp.Regexp, visit func(name string)) {
	file, err := f.root.Open(dir)
	if err != nil {
		return
	}
	defer file.Close()
	for err == nil {
		var names []string
		names, err = file.Readdirnames(256)
		for _, name := range names {
			if pattern.MatchString(name) {
				visit(path.Join(dir, name))
			}
		}
	}
}

// oldestFirst returns the plain files in a directory whose names match.
func (f *Folder) oldestFirst(dir string, pattern *regexp.Regexp) (files []fs.FileInfo) {
	f.list(dir, pattern, func(name string) {
		if info, err := f.root.Lstat(name); err == nil && info.Mode().IsRegular() {
			files = append(files, info)
		}
	})
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	return files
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

// publish gives a finished partial file the first free name. It never reads the files that have the other names, and
// never runs out of names, as the sender could tell either.
func (f *Folder) publish(ctx context.Context, p *lockedFile, key, offered string) (name string, err error) {
	unlock, err := f.lock(ctx)
	if err != nil {
		return "", err
	}
	defer f.flushNames()
	defer unlock()
	for n := 0; ; n++ {
		if name = numberedName(offered, n); n >= maxNamesakes {
			name = numberedName(offered, n+rand.N(1<<30))
		}
		if _, err := f.root.Lstat(name); err == nil {
			continue
		}
		// The receipt comes first, so that a crash here cannot make the sender's next offer a second copy.
		if err = f.writeReceipt(key, name); err == nil {
			err = f.move(p.name, name)
		}
		if err == nil {
			return name, nil
		}
		if f.removeReceipt(key); !errors.Is(err, fs.ErrExist) {
			return "", diskError(err)
		}
	}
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
	_ = root.Remove(aside) // or else it expires
	return nil
}

// checkAndRename is the last resort, as it is atomic only among those who take the folder's lock.
func checkAndRename(root *os.Root, from, to string) error {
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
		return fmt.Errorf("%w (%w)", errNoRoom, err)
	}
	return fmt.Errorf("%w (%w)", ErrStorage.Errorf("the receiver cannot store the file"), err)
}
