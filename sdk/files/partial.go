package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"time"
)

// A partial file of version 1 holds the first bytes of the file and nothing else, so there is no record to fall
// out of step with it. Its name has the version and says whose it is. Later releases must go on opening these.
const (
	partialFamily   = ".culvert-partial-"
	partialLifetime = 7 * 24 * time.Hour
	maxAbandoned    = 256
)

var anyPartial = regexp.MustCompile(`^` + regexp.QuoteMeta(partialFamily) + `v\d+-[0-9a-f]{64}(\.done)?$`)

// transferKey takes an offer with its name as it was sent. It depends on the verified sender, so no other member can
// add to a partial file, hold it, or learn of it or of a receipt.
func transferKey(o Offer) string {
	key := sha256.Sum256(fmt.Appendf(nil, "%s\x00%s\x00%d\x00%x", o.From, plainName(o.Name), o.Size, o.SHA256))
	return fmt.Sprintf("%x", key)
}

func partialName(key string) string { return partialFamily + "v1-" + key }

// inUse reports whether a transfer of this process has a partial file. It works on file systems without locks too.
func (f *Folder) inUse(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.claims[name] != nil
}

// abandoned returns the partial files that no transfer in any process has, oldest first, and their total size. It
// needs the folder's lock, as a partial file that another caller is looking at would seem to be in use.
func (f *Folder) abandoned() (partials []fs.FileInfo, total int64) {
	partials = slices.DeleteFunc(f.oldestFirst(".", anyPartial), func(info fs.FileInfo) bool {
		if f.inUse(info.Name()) {
			return true
		}
		p := lockExisting(f.root, info.Name())
		if p != nil {
			total += info.Size()
			_ = p.Close()
		}
		return p == nil
	})
	return partials, total
}

// clear deletes an abandoned partial file, unless a transfer has taken it up since.
func (f *Folder) clear(info fs.FileInfo) {
	if f.inUse(info.Name()) {
		return
	}
	if p := lockExisting(f.root, info.Name()); p != nil {
		p.discard()
		_ = p.Close()
	}
}

func isExpired(partial fs.FileInfo) bool { return time.Since(partial.ModTime()) >= partialLifetime }

func (f *Folder) clearExpired() {
	for _, info := range f.oldestFirst(".", anyPartial) {
		if isExpired(info) {
			f.clear(info)
		}
	}
}

// lockOrClear takes the folder's lock. While the disk has no room to make that, it clears the oldest partial file.
func (f *Folder) lockOrClear(ctx context.Context) (*lockedFile, error) {
	file, err := f.lockFile(ctx)
	if !errors.Is(err, ErrDiskFull) {
		return file, err
	}
	for _, info := range f.oldestFirst(".", anyPartial) {
		f.clear(info)
		if file, err = f.lockFile(ctx); !errors.Is(err, ErrDiskFull) {
			break
		}
	}
	return file, err
}

// tidy follows a transfer that broke off, perhaps because its context ended. If the folder stays locked, the next
// offer does the same.
func (f *Folder) tidy(keepFree int64) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if unlock, err := f.lock(ctx); err == nil {
		defer unlock()
		f.limitAbandoned(keepFree)
	}
}

// limitAbandoned clears the oldest abandoned partial files until they are few enough, and take no more of the disk
// than they leave to spare. The newest stays whatever its size, so that a file which needs most of the disk resumes.
// It returns the size of those that are left.
func (f *Folder) limitAbandoned(keepFree int64) (total int64) {
	partials, total := f.abandoned()
	spare := f.disk().spare(keepFree)
	for i, info := range partials {
		if left := len(partials) - i; !isExpired(info) && (left == 1 || left <= maxAbandoned && total <= spare) {
			break
		}
		f.clear(info)
		total, spare = total-info.Size(), spare+info.Size()
	}
	return total
}
