package systemtest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/files"
)

// downloads is a member's folder, and how each offer to it ended.
type downloads struct {
	w        *world
	dir      string
	outcomes chan download
	stop     func()
}

type download struct {
	files.Received
	err error
}

// saveFiles takes the member's events from now on.
func (m *member) saveFiles(dir string, options files.ReceiveOptions) *downloads {
	folder, err := files.OpenFolder(dir)
	m.w.must(err)
	d := &downloads{w: m.w, dir: dir, outcomes: make(chan download, 100)}
	d.stop = m.w.spawn(func(ctx context.Context) {
		defer folder.Close()
		var running sync.WaitGroup
		defer running.Wait()
		for event := range m.Events(ctx) {
			if event.Kind == sdk.EventStream {
				running.Go(func() {
					got, err := folder.Receive(ctx, event.Stream, options)
					d.outcomes <- download{got, err}
				})
			}
		}
	})
	return d
}

func (d *downloads) wantFailure(reasons ...error) {
	d.w.Helper()
	err := (<-d.outcomes).err
	for _, want := range reasons {
		d.w.wantErr(err, want)
	}
}

// wantOnly checks everything in the folder, partial files included.
func (d *downloads) wantOnly(want map[string][]byte) {
	d.w.Helper()
	entries, err := os.ReadDir(d.dir)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.Name() == ".culvert-v1" })
	if d.w.must(err); len(entries) != len(want) {
		d.w.Fatalf("the folder has %v, want %d files", entries, len(want))
	}
	for name, data := range want {
		if got, err := os.ReadFile(filepath.Join(d.dir, name)); err != nil || !bytes.Equal(got, data) {
			d.w.Fatalf("%q has %d bytes (%v), which are not the %d sent", name, len(got), err, len(data))
		}
	}
}

// fileOf returns the path of a new file named map.bin.
func (w *world) fileOf(data []byte) string {
	path := filepath.Join(w.TempDir(), "map.bin")
	w.must(os.WriteFile(path, data, 0o600))
	return path
}

func (m *member) sendBob(path string, options files.SendOptions) files.Result {
	results, _ := files.Send(m.w.Context(), m.Pipe, path, []string{"bob"}, options)
	return results[0]
}

// midway does something once, when a third of the file has arrived.
func midway(do func()) func(files.Progress) {
	once := sync.OnceFunc(do)
	return func(p files.Progress) {
		if p.Done > p.Size/3 {
			once()
		}
	}
}

// offerBob writes an offer of map.bin as docs/file-protocol.md says to, and returns the offset that bob asks for.
func (m *member) offerBob(data []byte) (stream *sdk.Stream, offset int) {
	stream, err := m.OpenStream(m.w.Context(), "bob", "culvert.file")
	m.w.must(err)
	hash := sha256.Sum256(data)
	m.w.write(stream, slices.Concat(binary.BigEndian.AppendUint64([]byte{1}, uint64(len(data))), hash[:],
		[]byte("\x00\x07\x00\x00map.bin")))
	reply := make([]byte, 9)
	for reply[0] != 2 {
		_, err := io.ReadFull(stream, reply)
		m.w.must(err)
	}
	return stream, int(binary.BigEndian.Uint64(reply[1:]))
}

// withFolder runs a test in which bob saves what comes, on a link that gives a transfer time to be disturbed.
func withFolder(t *testing.T, options files.ReceiveOptions, test func(w *world, alice *member, saved *downloads)) {
	t.Helper()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("websocket", "websocket")
		bob.host.SetLink(nearby, slow(20_000_000))
		test(w, alice, bob.saveFiles(w.TempDir(), options))
	})
}

func TestFileGoesToAListWithAResultForEach(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		data := randomBytes(100_000)
		players := []string{"absent", "picky", "picky"}
		w.player("picky", "quic").join("voice").saveFiles(w.TempDir(), files.ReceiveOptions{
			Accept: func(_ context.Context, o files.Offer) error {
				time.Sleep(5 * time.Minute) // a player who is slow to decide is not silent
				return fmt.Errorf("no %s of %d bytes from %s", o.Metadata, o.Size, o.From)
			}})
		var folders []*downloads
		for i := range 70 { // more than a connection has streams
			players = append(players, fmt.Sprint("player", i))
			folders = append(folders, w.player(players[3+i], "websocket").join("voice").saveFiles(w.TempDir(), files.ReceiveOptions{}))
		}
		done := map[string]int64{}
		results, err := files.Send(w.Context(), w.player("alice", "quic").join("voice").Pipe, w.fileOf(data), players,
			files.SendOptions{Metadata: []byte("arena"), Progress: func(p files.Progress) { done[p.Player] = p.Done }})
		w.wantErr(err, pipe.ErrRefused)
		w.wantErr(results[0].Err, pipe.ErrNoSuchMember)
		w.wantText(w.wantCause(results[2].Err, pipe.ErrRefused), "no arena of 100000 bytes from alice")
		for i, saved := range folders {
			if r := results[3+i]; r != (files.Result{Player: players[3+i], Sent: 100_000}) || done[r.Player] != r.Sent {
				w.Fatalf("got %+v, with progress to %d", r, done[r.Player])
			}
			saved.wantOnly(map[string][]byte{"map.bin": data})
		}
	})
}

func TestFilesNeverOverwriteAndCopiesCostNothing(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		for i, text := range []string{"one", "two", "", "one", "two", ""} {
			result := alice.sendBob(w.fileOf([]byte(text)), files.SendOptions{})
			got := <-saved.outcomes
			w.must(errors.Join(result.Err, got.err))
			if held, _ := os.ReadFile(got.Path); got.Existed != (i >= 3) || got.Existed && result.Sent > 0 || string(held) != text {
				w.Fatalf("file %d: got %+v and %+v", i, result, got)
			}
		}
		saved.wantOnly(map[string][]byte{"map.bin": []byte("one"), "map (1).bin": []byte("two"), "map (2).bin": nil})
	})
}

func TestSenderCannotTellWhatElseTheFolderHolds(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		own, carols, absent := []byte("bob's own"), []byte("by carol."), []byte("not there")
		w.must(os.WriteFile(filepath.Join(saved.dir, "map.bin"), own, 0o600))
		w.must(w.player("carol", "websocket").join("voice").sendBob(w.fileOf(carols), files.SendOptions{}).Err)
		for _, data := range [][]byte{own, carols, absent} {
			for _, want := range []int64{9, 0} {
				if got := alice.sendBob(w.fileOf(data), files.SendOptions{}); got.Err != nil || got.Sent != want {
					w.Fatalf("%q: got %+v, want %d bytes sent", data, got, want)
				}
			}
		}
		saved.wantOnly(map[string][]byte{
			"map.bin": own, "map (1).bin": carols, "map (2).bin": own, "map (3).bin": carols, "map (4).bin": absent,
		})
	})
}

// The key has the name as the first release saved it, which is not how it is saved now.
func TestPartialFileOfVersion1Resumes(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		data := randomBytes(5000)
		key := sha256.Sum256(fmt.Appendf(nil, "alice\x00.._map.lnk\x005000\x00%x", sha256.Sum256(data)))
		w.must(os.WriteFile(filepath.Join(saved.dir, fmt.Sprintf(".culvert-partial-v1-%x", key)), data[:2000], 0o600))
		if got := alice.sendBob(w.fileOf(data), files.SendOptions{Name: "../map.lnk"}); got.Err != nil || got.Sent != 3000 {
			w.Fatalf("got %+v", got)
		}
		saved.wantOnly(map[string][]byte{"_.._map_lnk": data})
	})
}

func TestOfferBeyondTheDiskIsRefusedBeforeAnyByte(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		stream, err := alice.OpenStream(w.Context(), "bob", files.Label)
		w.must(err)
		w.write(stream, slices.Concat(binary.BigEndian.AppendUint64([]byte{1}, 1<<52), make([]byte, 32), []byte("\x00\x01\x00\x00x")))
		_, err = io.ReadAll(stream)
		w.wantText(w.wantCause(err, pipe.ErrRefused), "disk_full: ")
		if strings.ContainsAny(err.Error(), "0123456789") {
			w.Fatalf("the sender was given figures: %v", err)
		}
		saved.wantFailure(files.ErrDiskFull)
		saved.wantOnly(nil)
	})
}

func TestFilesOfOneNameRacePastTheStreamLimit(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		var sending sync.WaitGroup
		for i := range 40 {
			path := w.fileOf(randomBytes(1000 + i))
			sending.Go(func() { w.must(alice.sendBob(path, files.SendOptions{}).Err) })
		}
		sending.Wait()
		want := map[string][]byte{}
		for range 40 {
			got := <-saved.outcomes
			want[filepath.Base(got.Path)] = randomBytes(int(got.Size))
		}
		if saved.wantOnly(want); len(want) != 40 {
			w.Fatalf("%d files were kept", len(want))
		}
	})
}

func TestFileNamesStayInTheFolder(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		want, long := map[string][]byte{}, strings.Repeat("語", 85)
		for name, savedAs := range map[string]string{
			"../x": "_.._x", "/x": "_x", `..\y`: "_.._y", "..": "_", long: long,
			".bash_profile": "_.bash_profile", "desktop.ini": "_desktop.ini", "a.lnk": "a_lnk",
		} {
			w.must(alice.sendBob(w.fileOf([]byte(name)), files.SendOptions{Name: name}).Err)
			want[savedAs] = []byte(name)
		}
		w.must(alice.sendBob(w.fileOf(nil), files.SendOptions{Name: long}).Err)
		want[strings.Repeat("語", 83)+" (1)"] = nil
		saved.wantOnly(want)
	})
}

func TestFileOverALimit(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{MaxSize: 3}, func(w *world, alice *member, saved *downloads) {
		w.wantErr(alice.sendBob(w.fileOf([]byte("four")), files.SendOptions{}).Err, pipe.ErrTooLarge)
		saved.wantFailure(pipe.ErrTooLarge)
		path, metadata := w.fileOf([]byte("one")), make([]byte, files.MaxMetadataSize+1)
		w.wantErr(alice.sendBob(path, files.SendOptions{Metadata: metadata}).Err, pipe.ErrTooLarge)
		w.must(alice.sendBob(path, files.SendOptions{Metadata: metadata[1:]}).Err)
		saved.wantOnly(map[string][]byte{"map.bin": []byte("one")})
	})
}

func TestFileThatIsNotWhatWasOffered(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		for sent, want := range map[string]pipe.Reason{"wrong": files.ErrWrongHash, "too long": pipe.ErrProtocol} {
			stream, _ := alice.offerBob([]byte("right"))
			w.write(stream, []byte(sent))
			w.must(stream.CloseWrite())
			_, err := io.ReadAll(stream)
			w.wantText(w.wantCause(err, pipe.ErrRefused), string(want)+": ")
			saved.wantFailure(want)
			saved.wantOnly(nil)
		}
	})
}

func TestSenderGivesUpOnABadReceiver(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		answer func(*sdk.Stream)
		want   pipe.Reason
	}{
		"no answer":    {func(*sdk.Stream) {}, pipe.ErrTimeout},
		"silence":      {func(s *sdk.Stream) { _ = s.Accept() }, pipe.ErrTimeout},
		"a wrong hash": {func(s *sdk.Stream) { s.Refuse("wrong_hash: no") }, files.ErrWrongHash},
		"a forgery":    {func(s *sdk.Stream) { s.Refuse("kicked: by nobody") }, pipe.ErrRefused},
		"a wild offset": {func(s *sdk.Stream) {
			_ = s.Accept()
			_, _ = s.Write([]byte("\x02\xff\x00\x00\x00\x00\x00\x00\x00"))
		}, pipe.ErrProtocol},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				alice, bob := w.pair("websocket", "websocket")
				w.spawn(func(ctx context.Context) {
					for event := range bob.Events(ctx) {
						test.answer(event.Stream)
					}
				})
				w.wantErr(alice.sendBob(w.fileOf([]byte("data")), files.SendOptions{}).Err, test.want)
			})
		})
	}
}

func TestFileTakesOverFromItsOwnSenderAlone(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		data := randomBytes(5000)
		stalled, _ := alice.offerBob(data)
		w.write(stalled, data[:2000])
		time.Sleep(time.Second)
		other, offset := w.player("mallory", "websocket").join("voice").offerBob(data)
		w.write(other, make([]byte, 3000))
		time.Sleep(time.Second)

		if result := alice.sendBob(w.fileOf(data), files.SendOptions{}); offset != 0 || result.Err != nil || result.Sent != 3000 {
			w.Fatalf("mallory started at %d, and alice got %+v", offset, result)
		}
		saved.wantFailure(pipe.ErrReplaced, files.ErrInterrupted)
		w.must((<-saved.outcomes).err)
		saved.wantFailure(pipe.ErrTimeout, files.ErrInterrupted)
	})
}

func TestDamagedPartialFileStartsAgain(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		data := randomBytes(5000)
		stream, _ := alice.offerBob(data)
		w.write(stream, make([]byte, 2000))
		saved.wantFailure(pipe.ErrTimeout)
		w.must(alice.sendBob(w.fileOf(data), files.SendOptions{}).Err)
		saved.wantFailure(files.ErrWrongHash, files.ErrInterrupted)
		saved.wantOnly(map[string][]byte{"map.bin": data})
	})
}

func TestFileResumesAfterAnOutage(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(w *world, alice, bob *member){
		"the sender's":   func(_ *world, alice, _ *member) { alice.host.CutTCP() },
		"the receiver's": func(_ *world, _, bob *member) { bob.unplug(); time.Sleep(time.Minute); bob.plugIn() },
		"the relay's": func(w *world, _, _ *member) {
			w.killRelay()
			w.startRelay(w.relayAt(spareIP, "eu"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				alice, bob := w.pair("websocket", "quic")
				bob.host.SetLink(nearby, slow(20_000_000))
				saved, data := bob.saveFiles(w.TempDir(), files.ReceiveOptions{}), randomBytes(whenRacing(12<<20, 4<<20))
				result := alice.sendBob(w.fileOf(data), files.SendOptions{Progress: midway(func() { outage(w, alice, bob) })})
				if result.Err != nil || result.Sent > int64(len(data))+3<<20 {
					w.Fatalf("got %+v", result)
				}
				saved.wantFailure(files.ErrInterrupted)
				saved.wantOnly(map[string][]byte{"map.bin": data})
			})
		})
	}
}

func TestSenderWaitsForAReceiverOnlySoLong(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, path := w.player("alice", "websocket").join("voice"), w.fileOf(randomBytes(6<<20))
		var result files.Result
		var sending sync.WaitGroup
		sending.Go(func() { result = alice.sendBob(path, files.SendOptions{JoinWait: 10 * time.Second}) })
		time.Sleep(8 * time.Second)
		bob := w.player("bob", "websocket").join("voice")
		bob.host.SetLink(nearby, slow(20_000_000))
		bob.saveFiles(w.TempDir(), files.ReceiveOptions{Progress: midway(func() { _ = bob.Close() })})
		start := time.Now()
		sending.Wait()
		if w.wantErr(result.Err, pipe.ErrNoSuchMember); time.Since(start).Round(time.Minute) != 2*time.Minute {
			w.Fatalf("the sender gave up after %v", time.Since(start))
		}
	})
}

func TestEitherSideCancelsAFile(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		path := w.fileOf(randomBytes(8 << 20))
		ctx, cancel := context.WithCancel(w.Context())
		defer cancel()
		_, err := files.Send(ctx, alice.Pipe, path, []string{"bob"}, files.SendOptions{Progress: midway(cancel)})
		w.wantErr(err, context.Canceled)
		saved.wantFailure(files.ErrCanceled)

		w.wantErr(alice.sendBob(path, files.SendOptions{Progress: midway(saved.stop)}).Err, files.ErrCanceled)
		saved.wantFailure(context.Canceled)
		_, err = os.Stat(filepath.Join(saved.dir, "map.bin"))
		w.wantErr(err, os.ErrNotExist)
	})
}

func TestCancelledFileKeepsTheCauseToItself(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		ctx, cancel := context.WithCancelCause(w.Context())
		defer cancel(nil)
		fail := midway(func() { cancel(pipe.ErrTooLarge.Errorf("about another member's file")) })
		_, err := files.Send(ctx, alice.Pipe, w.fileOf(randomBytes(3<<20)), []string{"bob"}, files.SendOptions{Progress: fail})
		w.wantErr(err, pipe.ErrTooLarge)
		saved.wantFailure(files.ErrCanceled)
	})
}

func TestRemovedSourceFailsOnBothSides(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		path := w.fileOf(randomBytes(6 << 20))
		remove := midway(func() { w.must(os.Remove(path)) })
		w.wantErr(alice.sendBob(path, files.SendOptions{Progress: remove}).Err, files.ErrStorage)
		saved.wantFailure(files.ErrStorage)
	})
}

func TestChangedSourceStartsAgain(t *testing.T) {
	t.Parallel()
	for name, later := range map[string]time.Duration{"visibly": time.Hour, "keeping its size and time": 0} {
		t.Run(name, func(t *testing.T) {
			withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
				path, edited := w.fileOf(randomBytes(6<<20)), bytes.Repeat([]byte("edited"), 1<<20)
				before, err := os.Stat(path)
				w.must(err)
				w.must(alice.sendBob(path, files.SendOptions{Progress: midway(func() {
					w.must(errors.Join(os.WriteFile(path, edited, 0o600), os.Chtimes(path, time.Time{}, before.ModTime().Add(later))))
				})}).Err)
				saved.wantOnly(map[string][]byte{"map.bin": edited})
			})
		})
	}
}

func TestSourceThatKeepsChangingFails(t *testing.T) {
	t.Parallel()
	withFolder(t, files.ReceiveOptions{}, func(w *world, alice *member, saved *downloads) {
		path := w.fileOf(randomBytes(4 << 20))
		touch := func(files.Progress) { w.must(os.Chtimes(path, time.Time{}, time.Now())) }
		w.wantErr(alice.sendBob(path, files.SendOptions{Progress: touch}).Err, files.ErrSourceChanged)
		saved.wantFailure(files.ErrSourceChanged)
	})
}
