//go:build linux || darwin

package files

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// onDisk opens a folder as a process of its own would, on a disk of some size that holds nothing else.
func onDisk(t *testing.T, dir string, size int64) *Folder {
	t.Helper()
	f, err := OpenFolder(dir)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	f.measure = func(*os.File) (disk, error) {
		d := disk{size, size}
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
				d.free -= info.Size()
			}
		}
		return d, err
	}
	return f
}

func numberedPartial(n int) string { return partialName(fmt.Sprintf("%064x", n)) }

// abandon leaves a partial file that is older than those with higher numbers.
func abandon(t *testing.T, f *Folder, n, size int) {
	t.Helper()
	must(t, f.root.WriteFile(numberedPartial(n), make([]byte, size), 0o600))
	must(t, f.root.Chtimes(numberedPartial(n), time.Time{}, time.Now().Add(time.Duration(n)*time.Second-time.Hour)))
}

func wantPartials(t *testing.T, f *Folder, numbers ...int) {
	t.Helper()
	var got, want []string
	for _, info := range f.oldestFirst(".", anyPartial) {
		got = append(got, info.Name())
	}
	for _, n := range numbers {
		want = append(want, numberedPartial(n))
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("the folder has %v, want numbers %v", got, numbers)
	}
}

func begin(t *testing.T, f *Folder, n int, size int64) (*lockedFile, *reservation, error) {
	p, err := openLocked(f.root, numberedPartial(n))
	if err != nil {
		return nil, nil, err
	}
	t.Cleanup(func() { _ = p.Close() })
	room, err := f.reserve(t.Context(), p, size, 0)
	if err == nil {
		t.Cleanup(room.release)
	}
	return p, room, err
}

func TestDefaultKeepsATenthFreeUpToAGibibyte(t *testing.T) {
	for size, want := range map[int64]int64{1000: 100, 1 << 40: 1 << 30} {
		if got := (disk{size: size}).floor(0); got != want {
			t.Errorf("a disk of %d bytes keeps %d free, want %d", size, got, want)
		}
	}
}

func TestRacingProcessesReserveOnlyWhatFits(t *testing.T) {
	dir := t.TempDir()
	folders := []*Folder{onDisk(t, dir, 1000), onDisk(t, dir, 1000), onDisk(t, dir, 1000)}
	var admitted atomic.Int64
	var racing sync.WaitGroup
	for n := range 30 {
		racing.Go(func() {
			if _, _, err := begin(t, folders[n%3], n, 200); err == nil {
				admitted.Add(1)
			} else if !errors.Is(err, ErrDiskFull) {
				t.Error(err)
			}
		})
	}
	if racing.Wait(); admitted.Load() != 4 {
		t.Errorf("%d files of 200 bytes were let into 900", admitted.Load())
	}
}

func TestReservationCountsWhatIsLeftAndDiesWithItsProcess(t *testing.T) {
	f := onDisk(t, t.TempDir(), 1000)
	p, room, err := begin(t, f, 1, 600)
	must(t, errors.Join(err, p.Truncate(500)))
	_, _, err = begin(t, f, 2, 250)
	must(t, err)
	if _, _, err := begin(t, f, 3, 600); !errors.Is(err, ErrDiskFull) {
		t.Fatalf("got %v", err)
	}
	must(t, errors.Join(p.Close(), room.file.Close()))
	_, _, err = begin(t, f, 4, 600)
	must(t, err)
}

func TestOldestAbandonedPartialFilesGoAsDataComes(t *testing.T) {
	f := onDisk(t, t.TempDir(), 1000)
	must(t, f.root.WriteFile("own.bin", make([]byte, 100), 0o600))
	for n := range 4 {
		abandon(t, f, n, 100)
	}
	inUse, err := openLocked(f.root, numberedPartial(0))
	must(t, err)
	defer inUse.Close()
	refused, _, err := begin(t, f, 8, 701)
	if refused.discard(); !errors.Is(err, ErrDiskFull) {
		t.Fatalf("got %v", err)
	}
	_, room, err := begin(t, f, 9, 600)
	must(t, err)
	wantPartials(t, f, 0, 1, 2, 3, 9)
	must(t, room.take(t.Context(), 550, 600))
	wantPartials(t, f, 0, 3, 9)
	_, err = f.root.Stat("own.bin")
	must(t, err)
}

func TestAbandonedPartialFilesAreBounded(t *testing.T) {
	f := onDisk(t, t.TempDir(), 1000)
	for n := range 9 {
		abandon(t, f, n, 100)
	}
	f.tidy(0)
	wantPartials(t, f, 5, 6, 7, 8)

	abandon(t, f, 9, 800)
	f.tidy(0)
	wantPartials(t, f, 9)

	f = onDisk(t, t.TempDir(), 1<<30)
	for n := range maxAbandoned + 10 {
		abandon(t, f, n, 1)
	}
	f.tidy(0)
	if left := f.oldestFirst(".", anyPartial); len(left) != maxAbandoned || left[0].Name() != numberedPartial(10) {
		t.Errorf("%d are left, from %s on", len(left), left[0].Name())
	}
}

func TestAFullDiskCostsPartialFilesOnlyWhenTheLockCannotBeMade(t *testing.T) {
	f := onDisk(t, t.TempDir(), 300)
	for n := range 3 {
		abandon(t, f, n, 100)
	}
	lock := func() {
		unlock, err := f.lock(t.Context())
		must(t, err)
		unlock()
	}
	f.clearExpired()
	lock()
	wantPartials(t, f, 0, 1, 2)

	f.makeDir = func(string, os.FileMode) error {
		if f.disk().free == 0 {
			return diskFullErrors[0]
		}
		return nil
	}
	lock()
	wantPartials(t, f, 1, 2)
}
