package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
)

var errChanged = ErrSourceChanged.Errorf("the file changed while it was being sent")

// source is a file on its way to several members, who share the work of hashing and reading it.
type source struct {
	path string

	mu     sync.Mutex
	latest *version
}

// version is the source as it was when it was hashed.
type version struct {
	info   fs.FileInfo
	sha256 [sha256.Size]byte
	// recent spares uploads that go together from each reading the file.
	recent [32]struct {
		sync.Mutex
		start int64
		data  []byte
	}
}

// read returns the bytes from an offset to the end of their chunk. They must not be changed.
func (v *version) read(file io.ReaderAt, offset int64) ([]byte, error) {
	chunk, start := &v.recent[offset/chunkSize%int64(len(v.recent))], offset-offset%chunkSize
	chunk.Lock()
	defer chunk.Unlock()
	if chunk.data == nil || chunk.start != start {
		data := make([]byte, min(chunkSize, v.info.Size()-start))
		if _, err := file.ReadAt(data, start); errors.Is(err, io.EOF) {
			return nil, errChanged
		} else if err != nil {
			return nil, sourceError(err)
		}
		chunk.start, chunk.data = start, data
	}
	return chunk.data[offset-start:], nil
}

// current hashes the file again only if it looks changed, or if the latest version is the one in doubt.
func (s *source) current(ctx context.Context, doubted *version) (*version, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest != nil && s.latest != doubted && s.check(s.latest) == nil {
		return s.latest, nil
	}
	info, err := os.Stat(s.path) // before opening, which a named pipe would block
	if err != nil {
		return nil, sourceError(err)
	}
	if !info.Mode().IsRegular() {
		return nil, sourceError(fmt.Errorf("%s is not a plain file: pack a folder into an archive", s.path))
	}
	file, err := os.Open(s.path)
	if err != nil {
		return nil, sourceError(err)
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := hashInto(ctx, hash, io.LimitReader(file, info.Size())); err != nil {
		return nil, sourceError(err)
	}
	v := &version{info: info, sha256: [sha256.Size]byte(hash.Sum(nil))}
	if err := s.check(v); err != nil {
		return nil, err
	}
	if n, _ := file.Read(make([]byte, 1)); n > 0 {
		return nil, sourceError(fmt.Errorf("%s holds more than its size says: send a copy of it", s.path))
	}
	s.latest = v
	return v, nil
}

// check returns errChanged if the file no longer looks like the version. The receiver's hash catches what it misses.
func (s *source) check(v *version) error {
	info, err := os.Stat(s.path)
	if err != nil {
		return sourceError(err)
	}
	if !os.SameFile(info, v.info) || info.Size() != v.info.Size() || !info.ModTime().Equal(v.info.ModTime()) {
		return errChanged
	}
	return nil
}

func sourceError(err error) error {
	return fmt.Errorf("%w (%w)", ErrStorage.Errorf("the sender cannot read the file"), err)
}
