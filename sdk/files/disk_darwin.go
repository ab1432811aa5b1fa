package files

import "golang.org/x/sys/unix"

func blockSize(stat *unix.Statfs_t) int64 { return int64(stat.Bsize) }

func renameExclusiveAt(dir int, from, to string) error {
	return unix.RenameatxNp(dir, from, dir, to, unix.RENAME_EXCL)
}
