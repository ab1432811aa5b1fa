package csharptest

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
)

var fileSize = flag.Int("file-size", 6_000_000, "bytes in the file that goes between C# and Go")

// transfer is one file on its way from alice to bob's folder, with either end in either language.
type transfer struct {
	testing.TB
	platform
	shell     e2e.Shell
	path, dir string
	content   []byte
}

func newTransfer(t testing.TB, p platform) *transfer {
	t.Helper()
	_, shell := startDev(t)
	content := make([]byte, *fileSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return &transfer{t, p, shell, save(t, string(content)), t.TempDir(), content}
}

func (t *transfer) goSender() *e2e.Process {
	return t.shell.Start(t, "send", "--ticket", save(t, ticket(t, t.shell, "files", "alice")), "--to=bob", "--wait=1m", t.path)
}

func (t *transfer) goReceiver() *e2e.Process {
	return t.shell.Start(t, "receive", "--ticket", save(t, ticket(t, t.shell, "files", "bob")), "--dir", t.dir, "--once")
}

func (t *transfer) sender(pauseAt ...string) *e2e.Process {
	return t.startTest(t, t.shell, append([]string{"FileCommands.Send", t.path}, pauseAt...)...)
}

func (t *transfer) receiver(pauseAt ...string) *e2e.Process {
	return t.startTest(t, t.shell, append([]string{"FileCommands.Receive", t.dir}, pauseAt...)...)
}

// awaitStored waits until the partial file has all that a paused C# process has handled, and returns the line
// that a transfer prints when it resumes from there.
func (t *transfer) awaitStored(paused *e2e.Process) string {
	t.Helper()
	want := paused.Stdout.Field("Paused")
	for began := time.Now(); time.Since(began) < e2e.Patience; time.Sleep(10 * time.Millisecond) {
		partials, _ := filepath.Glob(filepath.Join(t.dir, ".culvert-partial-*"))
		if info, err := os.Stat(strings.Join(partials, "")); err == nil && strconv.FormatInt(info.Size(), 10) == want {
			return "Resumed: " + want + "\n"
		}
	}
	t.Fatalf("the partial file never had %s bytes", want)
	return ""
}

func (t *transfer) expectOneCopy(sender, receiver *e2e.Process) {
	t.Helper()
	sender.ExpectSuccess()
	receiver.ExpectSuccess()
	entries, _ := os.ReadDir(t.dir)
	got, err := os.ReadFile(filepath.Join(t.dir, filepath.Base(t.path)))
	if err != nil || !bytes.Equal(got, t.content) || len(entries) != 2 { // the other is the folder's state
		t.Fatalf("the copy differs (%v), or is not alone in %v", err, entries)
	}
}

func thirds(n int) string { return strconv.Itoa(*fileSize / 3 * n) }

func TestAFileGoesToGoThoughEachEndIsKilled(t *testing.T) {
	onEachPlatform(t, func(test *testing.T, p platform) {
		t := newTransfer(test, p)
		sender, receiver := t.sender(thirds(1)), t.goReceiver()
		resumed := t.awaitStored(sender)
		sender.Kill()
		sender = t.sender(thirds(2))
		sender.Stdout.Await(resumed)

		resumed = t.awaitStored(sender)
		receiver.Kill()
		receiver = t.goReceiver()
		sender.EndInput()
		sender.Stdout.Await(resumed)
		t.expectOneCopy(sender, receiver)
	})
}

func TestAFileComesFromGoThoughEachEndIsKilled(t *testing.T) {
	onEachPlatform(t, func(test *testing.T, p platform) {
		t := newTransfer(test, p)
		receiver, sender := t.receiver(thirds(1)), t.goSender()
		resumed := t.awaitStored(receiver)
		receiver.Kill()
		receiver = t.receiver(thirds(2))
		receiver.Stdout.Await(resumed)

		t.awaitStored(receiver)
		sender.Kill()
		sender = t.goSender()
		receiver.EndInput()
		t.expectOneCopy(sender, receiver)

		// Go finds the receipt only if it keys the folder's records as C# does.
		sender = t.sender()
		if t.expectOneCopy(sender, t.goReceiver()); sender.Stdout.Field("Sent") != "0" {
			t.Error("the file was sent again")
		}
	})
}

func TestAFileForSeveralIsUploadedOnce(t *testing.T) {
	onEachPlatform(t, func(test *testing.T, p platform) {
		serve := startServer(test, e2e.Shell{}.With("CULVERT_API_KEYS="+apiKey, "CULVERT_DATA_DIR="+test.TempDir()),
			"serve", "--bind=127.0.0.1", "--broker-port=0", "--pipe-port=0", "--metrics-addr=127.0.0.1:0")
		shell := e2e.Shell{}.With("CULVERT_BROKER="+serve.Stdout.Field("Broker URL"), "CULVERT_API_KEY="+apiKey)
		const size = 2_000_000
		args := []string{"FileCommands.SendToEach", save(test, strings.Repeat("map ", size/4))}
		var receivers []*e2e.Process
		for i := range 4 {
			player := fmt.Sprint("player", i)
			receiver := shell.Start(test, "receive", "--ticket", save(test, ticket(test, shell, "files", player)), "--dir", test.TempDir(), "--once")
			receiver.Stderr.Await("joined")
			args, receivers = append(args, player), append(receivers, receiver)
		}
		p.startTest(test, shell, args...).ExpectSuccess()
		for _, receiver := range receivers {
			receiver.ExpectSuccess()
		}
		// A busy machine can make one receiver late, so this allows for a second upload.
		if cost := serve.BytesUploaded() / size; cost > 2.2 {
			test.Errorf("it cost %.2f times the file", cost)
		} else {
			test.Logf("%.3f times the file", cost)
		}
	})
}

func TestFilesBetweenPlayers(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		_, shell := startDev(t)
		t.Log(p.startTest(t, shell, "Transfers").ExpectSuccess())
	})
}

// The time runs from the start of the two processes, so it includes the sender's hashing.
func BenchmarkFile(b *testing.B) {
	for _, p := range platforms {
		for _, way := range []string{"to", "from"} {
			b.Run(fmt.Sprintf("%s-%s-go", p.program, way), func(b *testing.B) {
				p.need(b)
				t := newTransfer(b, p)
				b.SetBytes(int64(*fileSize))
				for b.Loop() {
					if t.dir = b.TempDir(); way == "to" {
						t.expectOneCopy(t.sender(), t.goReceiver())
					} else {
						t.expectOneCopy(t.goSender(), t.receiver())
					}
				}
			})
		}
	}
}
