//go:build linux || darwin

package files

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFolder(t *testing.T) *Folder {
	t.Helper()
	f, err := OpenFolder(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func offerOf(from, text string) Offer {
	return Offer{From: from, Name: "map.bin", Size: int64(len(text)), SHA256: sha256.Sum256([]byte(text))}
}

func partialOf(from, text string) string { return partialName(transferKey(offerOf(from, text))) }

func store(t *testing.T, f *Folder, from, text string) (name string) {
	offer := offerOf(from, text)
	p, err := openLocked(f.root, partialOf(from, text))
	if err == nil {
		defer p.Close()
		if _, err = p.WriteString(text); err == nil {
			name, err = f.publish(t.Context(), p, transferKey(offer), offer.Name)
		}
	}
	if err != nil {
		t.Error(err)
	}
	return name
}

func delivered(t *testing.T, f *Folder, from, text string) string {
	name, _ := f.findDelivered(t.Context(), transferKey(offerOf(from, text)), offerOf(from, text))
	return name
}

// Players have these on their disks, so the name and the content may never change.
func TestPartialFileOfVersion1Opens(t *testing.T) {
	f := newFolder(t)
	must(t, f.root.WriteFile(".culvert-partial-v1-4dcc8a76c7fc42ee7e676af8e19d2ba7cbe8bb8832c67123e66dfd92e7f46cc1", []byte("hel"), 0o600))
	p, err := openLocked(f.root, partialOf("alice", "hello"))
	must(t, err)
	defer p.Close()
	if got, _ := io.ReadAll(p); string(got) != "hel" {
		t.Errorf("%s holds %q", p.name, got)
	}
	if _, err := openLocked(f.root, p.name); !errors.Is(err, errLocked) {
		t.Errorf("a second opening got %v", err)
	}
}

func TestEachWayOfNamingKeepsRacingFiles(t *testing.T) {
	for way := range 3 {
		f := newFolder(t)
		for unsupported := range way {
			f.movers[unsupported] = func(*os.Root, string, string) error { return errors.ErrUnsupported }
		}
		var racing sync.WaitGroup
		for i := range 40 {
			racing.Go(func() {
				text := fmt.Sprint(i / 2)
				if got, _ := f.root.ReadFile(store(t, f, fmt.Sprint("player", i), text)); string(got) != text {
					t.Errorf("way %d: got %q, want %q", way, got, text)
				}
			})
		}
		racing.Wait()
		if entries, _ := os.ReadDir(f.root.Name()); len(entries) != 40+1 {
			t.Errorf("way %d: 40 files and the folder's state are %v", way, entries)
		}
	}
}

func TestLinksAreNeverFollowed(t *testing.T) {
	f, outside := newFolder(t), filepath.Join(t.TempDir(), "outside")
	must(t, errors.Join(f.root.WriteFile("own", []byte("mine"), 0o600), f.root.Symlink(outside, "map.bin"),
		f.root.Symlink("own", "map (1).bin"), f.root.Mkdir("map (2).bin", 0o700),
		f.root.Symlink("own", partialOf("alice", "new"))))
	name := store(t, f, "alice", "new")
	own, _ := f.root.ReadFile("own")
	if _, err := os.Stat(outside); err == nil || name != "map (3).bin" || string(own) != "mine" {
		t.Errorf("saved as %q; the file inside has %q, and the one outside gives %v", name, own, err)
	}
}

func TestReceiptHoldsOnlyWhileTheFileDoes(t *testing.T) {
	f := newFolder(t)
	store(t, f, "bob", "hello")
	store(t, f, "alice", "hello")
	if got := delivered(t, f, "alice", "hello"); got != "map (1).bin" {
		t.Errorf("found %q", got)
	}
	must(t, errors.Join(f.root.Remove("map (1).bin"), f.root.Symlink("map.bin", "map (1).bin")))
	must(t, f.root.WriteFile("map.bin", []byte("HELLO"), 0o600))
	if got := delivered(t, f, "bob", "hello") + delivered(t, f, "alice", "HELLO"); got != "" {
		t.Errorf("%q passed for a copy", got)
	}
	must(t, f.root.WriteFile("map.bin", []byte("hello"), 0o600))
	if got := delivered(t, f, "alice", "hello"); got != "" {
		t.Errorf("the link %q passed for a copy", got)
	}
}

func TestReceiptsAreBounded(t *testing.T) {
	f := newFolder(t)
	must(t, f.root.Mkdir(stateDir, 0o700))
	for i := range maxReceipts {
		must(t, f.root.WriteFile(receiptName(fmt.Sprintf("%064x", i)), nil, 0o600))
	}
	store(t, f, "alice", "hello")
	if left := len(f.oldestFirst(stateDir, anyReceipt)); left > maxReceipts || delivered(t, f, "alice", "hello") == "" {
		t.Errorf("%d receipts are left, or the newest is not among them", left)
	}
}

func TestOnlyAbandonedPartialFilesAreSwept(t *testing.T) {
	f := newFolder(t)
	named := func(digit string) string { return ".culvert-partial-v1-" + strings.Repeat(digit, 64) }
	abandoned, recent, inUse := named("a"), named("b"), named("c")
	days := map[string]int{abandoned: 8, recent: 6, inUse: 8, "map.bin": 8, ".culvert-partial-notes": 8, abandoned + ".bak": 8}
	for name, age := range days {
		must(t, errors.Join(f.root.WriteFile(name, nil, 0o600), f.root.Chtimes(name, time.Time{}, time.Now().AddDate(0, 0, -age))))
	}
	p, err := openLocked(f.root, inUse)
	must(t, err)
	defer p.Close()
	f.clearExpired()
	for name := range days {
		if _, err := f.root.Stat(name); (err != nil) != (name == abandoned) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
