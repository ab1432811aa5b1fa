package files

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"time"
)

// A partial file of version 1 holds the first bytes of the file and nothing else, so there is no record to fall
// out of step with it. Its name has the version and says whose it is. Later releases must go on opening these.
const (
	partialFamily   = ".culvert-partial-"
	partialLifetime = 7 * 24 * time.Hour
	sweepInterval   = time.Hour
)

var (
	anyPartial = regexp.MustCompile(`^` + regexp.QuoteMeta(partialFamily) + `v\d+-[0-9a-f]{64}`)
	errLocked  = errors.New("another process has the partial file")
)

// partialName depends on the verified sender, so no other member can add to the file or hold it.
func partialName(o Offer) string {
	key := sha256.Sum256(fmt.Appendf(nil, "%s\x00%s\x00%d\x00%x", o.From, o.Name, o.Size, o.SHA256))
	return fmt.Sprintf("%sv1-%x", partialFamily, key)
}

// partial is a partial file that is open, and locked against other processes.
type partial struct {
	*os.File
	root *os.Root
	name string
}

// openPartial makes the file if need be, and never follows a link.
func openPartial(root *os.Root, name string) (*partial, error) {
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
	if !tryLock(file) || !isNamed(root, name, file) { // the last holder may have just published it
		_ = file.Close()
		return nil, errLocked
	}
	return &partial{file, root, name}, nil
}

func isNamed(root *os.Root, name string, file *os.File) bool {
	named, nameErr := root.Lstat(name)
	opened, fileErr := file.Stat()
	return nameErr == nil && fileErr == nil && os.SameFile(named, opened)
}

func (p *partial) discard() { _ = p.root.Remove(p.name) } // or else the sweep will

// sweep deletes abandoned partial files, unless it has lately. What it cannot delete waits for the next time.
func (f *Folder) sweep(now time.Time) {
	f.mu.Lock()
	due := !now.Before(f.nextSweep)
	if due {
		f.nextSweep = now.Add(sweepInterval)
	}
	f.mu.Unlock()
	if !due {
		return
	}
	dir, err := f.root.Open(".")
	if err != nil {
		return
	}
	defer dir.Close()
	for err == nil {
		var names []string
		names, err = dir.Readdirnames(256)
		for _, name := range names {
			if anyPartial.MatchString(name) {
				f.discardIfAbandoned(now, name)
			}
		}
	}
}

func (f *Folder) discardIfAbandoned(now time.Time, name string) {
	if info, err := f.root.Lstat(name); err != nil || now.Sub(info.ModTime()) < partialLifetime {
		return
	}
	if p, err := openPartial(f.root, name); err == nil {
		p.discard()
		_ = p.Close()
	}
}
