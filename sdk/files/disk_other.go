//go:build !linux && !darwin && !windows

package files

import (
	"errors"
	"os"
	"syscall"
)

var diskFullErrors = []error{syscall.ENOSPC, syscall.EDQUOT}

// tryLock takes no lock here, so a folder is for one process at a time.
func tryLock(*os.File) bool { return true }

func measureDisk(*os.File) (disk, error) { return disk{}, errors.ErrUnsupported }

func renameExclusive(*os.Root, string, string) error { return errors.ErrUnsupported }
