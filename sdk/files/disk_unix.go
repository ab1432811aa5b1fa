//go:build linux || darwin

package files

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

var diskFullErrors = []error{unix.ENOSPC, unix.EDQUOT}

// tryLock holds the file until it is closed. A file system without locks is used without them.
func tryLock(file *os.File) bool {
	return !errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// spareInodes are left for other programs, as empty files can use up a disk without taking any of its bytes.
const spareInodes = 1000

func measureDisk(dir *os.File) (disk, error) {
	var stat unix.Statfs_t
	if err := unix.Fstatfs(int(dir.Fd()), &stat); err != nil {
		return disk{}, err
	}
	if stat.Ffree < min(stat.Files/10, spareInodes) {
		stat.Bavail = 0
	}
	return disk{size: int64(stat.Blocks) * blockSize(&stat), free: int64(stat.Bavail) * blockSize(&stat)}, nil
}

func renameExclusive(root *os.Root, from, to string) error {
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return renameExclusiveAt(int(dir.Fd()), from, to)
}
