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

func renameExclusive(root *os.Root, from, to string) error {
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return renameExclusiveAt(int(dir.Fd()), from, to)
}
