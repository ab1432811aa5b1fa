package files

import (
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"path"
	"regexp"
	"strconv"
)

const (
	maxDefaultKeepFree = 1 << 30
	// maxUnmeasured is the most that a transfer writes between two looks at the disk.
	maxUnmeasured = 1 << 20
)

// errNoRoom is all that a sender hears. Figures would tell it about other people's files.
var errNoRoom = ErrDiskFull.Errorf("the receiver's disk has too little room for the file")

// disk is a file system's size, and how much of it this user may still write, in bytes.
type disk struct{ size, free int64 }

// disk takes a file system that gives no figures to be endless. A transfer there ends when a write fails.
func (f *Folder) disk() disk {
	if dir, err := f.root.Open("."); err == nil {
		defer dir.Close()
		if d, err := f.measure(dir); err == nil && d.size > 0 {
			return d
		}
	}
	return disk{size: math.MaxInt64 / 2, free: math.MaxInt64 / 2}
}

// floor is what must stay free, given [ReceiveOptions.KeepFree].
func (d disk) floor(keepFree int64) int64 {
	if keepFree > 0 {
		return min(keepFree, d.size)
	}
	return min(d.size/10, maxDefaultKeepFree)
}

// spare is what may still be written. It is negative on a disk that is fuller than it should be.
func (d disk) spare(keepFree int64) int64 { return d.free - d.floor(keepFree) }

// A reservation is an empty file whose name has a partial file's name and final size. It counts for as long as it is
// locked, so every process sees it, and none is left counting after a crash.
type reservation struct {
	folder   *Folder
	file     *lockedFile
	keepFree int64
	measured int64 // bytes that may be written before the next look at the disk
}

var anyReservation = regexp.MustCompile(`^reserved-(\d+)(` + regexp.QuoteMeta(partialFamily) + `v1-[0-9a-f]{64})$`)

// reserve sets room aside for the rest of a partial file, or returns [ErrDiskFull]. Abandoned partial files count as
// room, but are cleared for it only as data comes, so that a mere offer costs nobody their progress.
func (f *Folder) reserve(ctx context.Context, p *lockedFile, size, keepFree int64) (*reservation, error) {
	unlock, err := f.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	abandoned := f.limitAbandoned(keepFree)
	needed, promised := f.missing(p.name, size), f.promised(p.name)
	d := f.disk() // after the sizes, so that what is written meanwhile is counted twice rather than not at all
	// An exact limit would let a sender measure the free space with a few offers, and so the size of others' files.
	// The margin is the same for each offer of one file, so a transfer that fitted still does when it resumes.
	margin := int64(maphash.String(f.secret, p.name) % uint64(min(d.floor(keepFree), maxDefaultKeepFree)/4+1))
	if needed+promised+margin > d.spare(keepFree)+abandoned {
		return nil, fmt.Errorf("%w (it needs %d bytes; of %d free, %d are kept free and %d are for other transfers: "+
			"free some space, or keep less free)", errNoRoom, needed, d.free+abandoned, d.floor(keepFree)+margin, promised)
	}
	file, err := openLocked(f.root, fmt.Sprintf("%s/reserved-%d%s", stateDir, size, p.name))
	if err != nil {
		return nil, diskError(err)
	}
	return &reservation{folder: f, file: file, keepFree: keepFree}, nil
}

// missing is how much a partial file lacks of a size.
func (f *Folder) missing(partial string, size int64) int64 {
	if info, err := f.root.Lstat(partial); err == nil {
		return max(0, size-info.Size())
	}
	return 0
}

// promised is what the transfers of other partial files have yet to write. It deletes the reservations of the dead.
func (f *Folder) promised(own string) (total int64) {
	f.list(stateDir, anyReservation, func(name string) {
		fields := anyReservation.FindStringSubmatch(path.Base(name))
		size, _ := strconv.ParseInt(fields[1], 10, 54) // a number beyond any file's size becomes the largest
		partial := fields[2]
		if partial == own || !f.inUse(partial) {
			if stale := lockExisting(f.root, name); stale != nil {
				stale.discard()
				_ = stale.Close()
				return
			}
		}
		total += f.missing(partial, size)
	})
	return total
}

// take makes room for the next write, of the bytes that are left. It fails if another program has taken the room.
func (r *reservation) take(ctx context.Context, write, left int64) error {
	if write > r.measured {
		d := r.folder.disk()
		// The step is small beside what is kept free, as many transfers may be counting on the same spare bytes.
		r.measured = min(left, max(write, min(d.floor(r.keepFree)/128, maxUnmeasured)))
		if d.spare(r.keepFree) < r.measured {
			if err := r.clearFor(ctx, r.measured); err != nil {
				return err
			}
		}
	}
	r.measured -= write
	return nil
}

// clearFor clears abandoned partial files, oldest first, until there is room for some bytes.
func (r *reservation) clearFor(ctx context.Context, bytes int64) error {
	f := r.folder
	unlock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	partials, _ := f.abandoned()
	spare := f.disk().spare(r.keepFree)
	for _, info := range partials {
		if spare >= bytes {
			break
		}
		f.clear(info)
		spare += info.Size() // some file systems show freed space only later
	}
	if spare < bytes {
		return fmt.Errorf("%w (something else took the space during the transfer)", errNoRoom)
	}
	return nil
}

func (r *reservation) release() {
	r.file.discard()
	_ = r.file.Close()
}
