package diskstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gofrs/flock"
	"go.etcd.io/bbolt"

	"github.com/culvert/culvert/broker/internal/journal"
	"github.com/culvert/culvert/broker/internal/store"
)

const (
	fileName = "matches.db"
	lockName = "matches.lock"
	// formatVersion must rise when an older build would do harm by rewriting the file, which drops the fields that
	// it does not know. A file has firstFormat until it is given a match with roles.
	firstFormat, formatVersion = 1, 2
	// listsSuffix makes the key of a match's hearing lists from its own. No name has its first byte.
	listsSuffix = "\x00hearing"
	// journalSuffix does the same for its journal. An older build skips such a key.
	journalSuffix = "\x00journal"
)

// records are by [store.SortKey]. In a write, a zero value deletes one.
type records struct {
	matches  map[string]store.Match
	journals map[string]journal.Journal
}

func newRecords() records { return records{map[string]store.Match{}, map[string]journal.Journal{}} }

// The file is a bbolt database. One bucket has the JSON of each match under its [store.SortKey], and of its lists
// under a second key, after their digest. The other has, in decimal,
// the format's version and the sum of all the records' checksums, since bbolt keeps none of its data.
var (
	matchesBucket, metaBucket = []byte("matches"), []byte("meta")
	formatKey, checksumKey    = []byte("format"), []byte("checksum")
)

// checksum is zero for no record.
func checksum(key, value []byte) uint64 {
	if value == nil {
		return 0
	}
	return uint64(crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value))
}

// file is the database, held by one process. One goroutine at a time may use it.
type file struct {
	path string
	lock *flock.Flock
	db   *bbolt.DB
}

// openFile replaces the database with a new one that holds what keep makes of each match. That gives back the space
// of expired matches, and means that bbolt never writes to pages whose damage a read would not show.
func openFile(
	dir string, keep func(key string, match store.Match) store.Match, keepJournal func(journal.Journal) journal.Journal,
) (_ *file, err error) {
	f := &file{path: filepath.Join(dir, fileName), lock: flock.New(filepath.Join(dir, lockName))}
	unwritable := func(err error) error {
		return fmt.Errorf("keep the matches in %s (free space on its disk, or choose a writable --data-dir): %w", dir, err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, unwritable(err)
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, unwritable(err)
	} else if !locked {
		return nil, fmt.Errorf("another culvert serve is using %s: stop it, or give each its own --data-dir", dir)
	}
	defer func() {
		if err != nil {
			_ = f.lock.Close() // the first error is the one to act on
		}
	}()
	all, err := load(f.path)
	if err != nil {
		return nil, err
	}
	for key, match := range all.matches {
		all.matches[key] = keep(key, match)
	}
	for key, j := range all.journals {
		all.journals[key] = keepJournal(j)
	}
	if err := replace(f.path, all); err != nil {
		return nil, unwritable(err)
	}
	if f.db, err = openDB(f.path); err != nil {
		return nil, unwritable(err)
	}
	return f, nil
}

func openDB(path string) (*bbolt.DB, error) {
	// The list of free pages can be long, and would otherwise be part of every commit.
	return bbolt.Open(path, 0o600, &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
}

// replace makes a new database appear whole or not at all.
func replace(path string, all records) error {
	draft := path + ".new"
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer func() { _ = os.Remove(draft) }()
	db, err := openDB(draft)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		meta, err := tx.CreateBucket(metaBucket)
		if err != nil {
			return err
		}
		if _, err := tx.CreateBucket(matchesBucket); err != nil {
			return err
		}
		return errors.Join(
			meta.Put(formatKey, []byte(strconv.Itoa(firstFormat))), meta.Put(checksumKey, []byte("0")), put(tx, all))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close() // not every system can sync a directory
	}
	return nil
}

// write returns once the disk has the records.
func (f *file) write(all records) error {
	if len(all.matches)+len(all.journals) == 0 {
		return nil
	}
	return f.db.Update(func(tx *bbolt.Tx) error { return put(tx, all) })
}

func put(tx *bbolt.Tx, all records) error {
	meta, bucket := tx.Bucket(metaBucket), tx.Bucket(matchesBucket)
	sum, err := number(meta, checksumKey)
	if err != nil {
		return err
	}
	set := func(key, value []byte) error {
		sum += checksum(key, value) - checksum(key, bucket.Get(key))
		if value == nil {
			return bucket.Delete(key)
		}
		return bucket.Put(key, value)
	}
	for _, name := range slices.Sorted(maps.Keys(all.matches)) { // out of order, a large commit takes quadratic time
		match, listsKey := all.matches[name], []byte(name+listsSuffix)
		var value []byte
		if match.Exists() {
			value, err = json.Marshal(match)
		}
		if err := errors.Join(err, set([]byte(name), value)); err != nil {
			return err
		}
		switch digest := fmt.Appendf(nil, "%d ", match.Hearing); {
		case match.Hearing == 0:
			err = set(listsKey, nil)
		case !bytes.HasPrefix(bucket.Get(listsKey), digest):
			value, err = json.Marshal(match.Lists)
			err = errors.Join(err, set(listsKey, append(digest, value...)))
		}
		if err == nil && match.NeedsRoles() {
			err = meta.Put(formatKey, []byte(strconv.Itoa(formatVersion)))
		}
		if err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all.journals)) {
		var value []byte
		if j := all.journals[name]; j.Exists() {
			value, err = json.Marshal(j)
		}
		if err := errors.Join(err, set([]byte(name+journalSuffix), value)); err != nil {
			return err
		}
	}
	return meta.Put(checksumKey, strconv.AppendUint(nil, sum, 10))
}

func (f *file) close() error { return errors.Join(f.db.Close(), f.lock.Close()) }
