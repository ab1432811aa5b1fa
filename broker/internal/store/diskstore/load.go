package diskstore

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"strconv"

	"go.etcd.io/bbolt"

	"github.com/culvert/culvert/broker/internal/journal"
	"github.com/culvert/culvert/broker/internal/store"
)

// laterFormat is the version of a file that a later build wrote.
type laterFormat uint64

func (v laterFormat) Error() string {
	return fmt.Sprintf("has format %d, and this build reads %d", uint64(v), formatVersion)
}

// load returns the records in a database, or none if there is no file. It never changes the file.
func load(path string) (records, error) {
	raw, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return records{}, nil
	} else if err != nil {
		return records{}, fmt.Errorf("read the matches in --data-dir (it must belong to this user): %w", err)
	}
	defer raw.Close()
	const discard = "delete it to start without its matches, kicks and mutes"
	all, err := read(raw)
	if _, later := errors.AsType[laterFormat](err); later {
		return records{}, fmt.Errorf("%s %w: upgrade culvert, or %s", path, err, discard)
	} else if err != nil {
		return records{}, fmt.Errorf("%s is damaged (%w): restore it, or %s", path, err, discard)
	}
	return all, nil
}

func read(raw *os.File) (all records, err error) {
	// bbolt trusts the file that it maps, so damage can show as a panic or a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			all, err = records{}, errors.New("a page cannot be read")
		}
	}()
	db, err := bbolt.Open(raw.Name(), 0, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return records{}, errors.New("it does not open as a database")
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		pages := pageChecker{file: raw, pageSize: int64(db.Info().PageSize), fileSize: tx.Size(), seen: map[uint64]bool{}}
		if !pages.headersAreWhole() {
			return errors.New("a header is not whole")
		}
		if !pages.isTree(tx.Cursor().Bucket()) || !pages.isTree(tx.Bucket(metaBucket)) {
			return errors.New("its format cannot be found")
		}
		meta, bucket := tx.Bucket(metaBucket), tx.Bucket(matchesBucket)
		switch version, err := number(meta, formatKey); {
		case err != nil:
			return err
		case version > formatVersion:
			return laterFormat(version)
		case version < firstFormat || !pages.isTree(bucket):
			return errors.New("its matches cannot be found")
		}
		all, err = readMatches(meta, bucket)
		return err
	})
	return all, err
}

// number checks the length first, since a damaged one can be gigabytes.
func number(meta *bbolt.Bucket, key []byte) (uint64, error) {
	const maxDigits = 20
	if text := meta.Get(key); len(text) <= maxDigits {
		if n, err := strconv.ParseUint(string(text), 10, 64); err == nil {
			return n, nil
		}
	}
	return 0, fmt.Errorf("its %s is not a number", key)
}

func readMatches(meta, bucket *bbolt.Bucket) (records, error) {
	var sum uint64
	cursor := bucket.Cursor()
	for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
		if int64(len(key))+int64(len(value)) > bucket.Tx().Size() {
			return records{}, errors.New("a record is longer than the file")
		}
		sum += checksum(key, value)
	}
	if want, err := number(meta, checksumKey); err != nil || sum != want {
		return records{}, errors.New("its checksum is wrong")
	}
	all := newRecords()
	return all, bucket.ForEach(func(key, value []byte) error {
		if name, ok := bytes.CutSuffix(key, []byte(journalSuffix)); ok && bytes.Count(name, []byte{0}) == 1 {
			var j journal.Journal
			err := json.Unmarshal(value, &j)
			all.journals[string(name)] = j
			return err
		}
		if bytes.Count(key, []byte{0}) > 1 {
			return nil // lists, which are read with their match
		}
		var match store.Match
		err := json.Unmarshal(value, &match)
		if err == nil && match.Hearing != 0 {
			_, lists, _ := bytes.Cut(bucket.Get([]byte(string(key)+listsSuffix)), []byte(" "))
			err = json.Unmarshal(lists, &match.Lists)
		}
		all.matches[string(key)] = match
		return err
	})
}

// pageChecker finds the damage that neither a checksum of the records nor a recovered panic would.
// It reads version 2 of bbolt's layout, which bbolt.Open has checked for.
type pageChecker struct {
	file               io.ReaderAt
	pageSize, fileSize int64
	seen               map[uint64]bool
}

const (
	pageHeaderSize, flagsAt, countAt = 16, 8, 10
	branchPage, leafPage             = 1, 2
	entrySize, childAt, valueSizeAt  = 16, 8, 12
	metaSize                         = 56 // before its checksum
)

func (c pageChecker) read(page uint64, offset, length int) (data []byte, ok bool) {
	data = make([]byte, length)
	_, err := c.file.ReadAt(data, int64(page)*c.pageSize+int64(offset))
	return data, err == nil
}

// headersAreWhole checks both meta pages. With only one whole, bbolt would silently go back a commit.
func (c pageChecker) headersAreWhole() bool {
	for page := range uint64(2) {
		meta, ok := c.read(page, pageHeaderSize, metaSize+8)
		hash := fnv.New64a()
		if hash.Write(meta[:metaSize]); !ok || hash.Sum64() != binary.NativeEndian.Uint64(meta[metaSize:]) {
			return false
		}
	}
	return true
}

// isTree is false for a bucket that is missing, or on which bbolt could run out of memory: it would follow a loop of
// pages for ever, and copy a value of any size.
func (c pageChecker) isTree(bucket *bbolt.Bucket) bool {
	return bucket != nil && (bucket.Root() == 0 || c.isSubtree(uint64(bucket.Root()))) // a small one has no page
}

func (c pageChecker) isSubtree(page uint64) bool {
	header, ok := c.read(page, 0, pageHeaderSize)
	if !ok || c.seen[page] {
		return false
	}
	c.seen[page] = true
	flags := binary.NativeEndian.Uint16(header[flagsAt:])
	entries, ok := c.read(page, pageHeaderSize, entrySize*int(binary.NativeEndian.Uint16(header[countAt:])))
	for i := 0; ok && i < len(entries); i += entrySize {
		if flags == branchPage {
			ok = c.isSubtree(binary.NativeEndian.Uint64(entries[i+childAt:]))
		} else {
			ok = int64(binary.NativeEndian.Uint32(entries[i+valueSizeAt:])) < c.fileSize
		}
	}
	return ok && (flags == leafPage || flags == branchPage && len(entries) > 0)
}
