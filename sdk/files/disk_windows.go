package files

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

var diskFullErrors = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}

// tryLock holds the file until it is closed. Windows enforces locks, so this one is on a byte that no file reaches.
func tryLock(file *os.File) bool {
	err := windows.LockFileEx(windows.Handle(file.Fd()),
		windows.LOCKFILE_EXCLUSIVE_LOCK|windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &windows.Overlapped{OffsetHigh: 1 << 30})
	return !errors.Is(err, windows.ERROR_LOCK_VIOLATION)
}

func measureDisk(dir *os.File) (disk, error) {
	path, err := windows.UTF16PtrFromString(filepath.Clean(dir.Name()) + `\`) // a share's name needs the backslash
	if err != nil {
		return disk{}, err
	}
	var free, size uint64
	err = windows.GetDiskFreeSpaceEx(path, &free, &size, nil)
	return disk{size: int64(size), free: int64(free)}, err
}

func renameExclusive(root *os.Root, from, to string) error {
	fromPath, fromErr := windows.UTF16PtrFromString(filepath.Join(root.Name(), from))
	toPath, toErr := windows.UTF16PtrFromString(filepath.Join(root.Name(), to))
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	return windows.MoveFileEx(fromPath, toPath, 0)
}
