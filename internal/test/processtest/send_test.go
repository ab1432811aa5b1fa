package processtest

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
)

// transferRig is a broker, a relay, alice's file and bob's folder.
type transferRig struct {
	testing.TB
	shell       e2e.Shell
	relay       *e2e.Process
	source, dir string
	tokenFlags  []string
}

func newTransferRig(t testing.TB, size int64) *transferRig {
	r := &transferRig{TB: t, source: filepath.Join(t.TempDir(), "replay.bin"), dir: filepath.Join(t.TempDir(), "new")}
	file, err := os.Create(r.source)
	r.must(err)
	defer file.Close()
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), size)
	r.must(err)
	broker := withSecrets.With("CULVERT_SIGNING_KEY="+bare.Run(t, "keygen").ExpectSuccess()).
		Start(t, "broker", "--bind=127.0.0.1", "--broker-port=0")
	r.shell = withSecrets.With("CULVERT_BROKER="+brokerURL(broker), "CULVERT_API_KEY="+apiKey)
	r.startRelay("0")
	return r
}

func (r *transferRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *transferRig) startRelay(port string) {
	r.relay = r.shell.Start(r, "relay", "--bind=127.0.0.1", "--region=eu", withMetrics, "--pipe-port", port)
	r.relay.Stdout.Await(readyLine)
}

// play runs a command with a new ticket, and waits for it to join.
func (r *transferRig) play(player string, args ...string) *e2e.Process {
	r.Helper()
	token := r.shell.Run(r, append([]string{"token", "--match=m", "--pipe=files", "--player", player}, r.tokenFlags...)...)
	ticket := filepath.Join(r.TempDir(), "ticket")
	r.must(os.WriteFile(ticket, []byte(token.ExpectSuccess()), 0o600))
	p := r.shell.Start(r, append(args, "--ticket", ticket)...)
	p.Stderr.Await("joined")
	return p
}

func (r *transferRig) send(flags ...string) *e2e.Process {
	return r.play("alice", append([]string{"send", "--to=bob", r.source}, flags...)...)
}

func (r *transferRig) receive(flags ...string) *e2e.Process {
	return r.play("bob", append([]string{"receive", "--dir", r.dir}, flags...)...)
}

func (r *transferRig) hashOf(path string) string {
	file, err := os.Open(path)
	r.must(err)
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	r.must(err)
	return string(hash.Sum(nil))
}

// entries lists the folder, partial files included, without the receiver's own records.
func (r *transferRig) entries() []os.DirEntry {
	entries, err := os.ReadDir(r.dir)
	r.must(err)
	return slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.Name() == ".culvert-v1" })
}

// expectCopy returns how many bytes the sender says that it sent.
func (r *transferRig) expectCopy(sender *e2e.Process) (sent int64) {
	r.Helper()
	_, err := fmt.Sscanf(sender.ExpectSuccess(), "bob has replay.bin (%d bytes sent)", &sent)
	r.must(err)
	if entries := r.entries(); len(entries) != 1 || r.hashOf(filepath.Join(r.dir, "replay.bin")) != r.hashOf(r.source) {
		r.Fatalf("the folder has %v, want only an identical file", entries)
	}
	return sent
}

// awaitPartial returns the size of the partial file, once it has at least that many bytes.
func (r *transferRig) awaitPartial(atLeast int64) int64 {
	r.Helper()
	for start := time.Now(); time.Since(start) < e2e.Patience; time.Sleep(5 * time.Millisecond) {
		if paths, _ := filepath.Glob(filepath.Join(r.dir, ".culvert-partial-*")); len(paths) == 1 {
			if info, err := os.Stat(paths[0]); err == nil && info.Size() >= atLeast {
				return info.Size()
			}
		}
	}
	r.Fatal("no partial file grew that large")
	return 0
}

func TestFileCrossesTransports(t *testing.T) {
	t.Parallel()
	r := newTransferRig(t, 3<<20)
	for _, from := range transports {
		for _, to := range transports {
			r.dir = t.TempDir()
			sender := r.send("--transport", from, "--wait=1m") // before the receiver has joined
			receiver := r.receive("--transport", to, "--once")
			r.expectCopy(sender)
			expectText(t, receiver.ExpectSuccess(), filepath.Join(r.dir, "replay.bin")+"\n")
		}
	}
	receiver := r.receive()
	if sent := r.expectCopy(r.send()); sent != 0 {
		t.Errorf("%d bytes were sent of a file that bob had", sent)
	}
	receiver.Stderr.Await("already had replay.bin from alice")
	receiver.Stop()
}

func TestKillingAnyProcessCostsLittleOfAFile(t *testing.T) {
	t.Parallel()
	const size, killAt, allowance = 32 << 20, 12 << 20, 8 << 20
	for _, via := range transports {
		for _, victim := range []string{"sender", "receiver", "relay"} {
			t.Run(victim+" on "+via, func(t *testing.T) {
				t.Parallel()
				r := newTransferRig(t, size)
				r.shell = r.shell.With("CULVERT_TRANSPORT=" + via)
				r.tokenFlags = []string{"--bytes-per-second=8000000"} // leaves seconds in which to kill
				receiver, sender := r.receive("--once"), r.send()
				r.awaitPartial(killAt)
				var sentEarlier int64
				switch victim {
				case "sender":
					sender.Kill()
					const unread = 2 << 20 // the most that a stream takes beyond what its reader has
					sentEarlier, sender = r.awaitPartial(killAt)+unread, r.send()
				case "receiver":
					receiver.Kill()
					receiver = r.receive("--once")
				case "relay":
					r.relay.Kill()
					r.startRelay(portOf(t, r.relay, "Relay"))
				}
				again := sentEarlier + r.expectCopy(sender) - size
				if t.Logf("at most %d bytes were sent again", again); again > allowance {
					t.Fail()
				}
				receiver.ExpectSuccess()
			})
		}
	}
}

func TestRefusedOfferSparesTheFileUnderWay(t *testing.T) {
	t.Parallel()
	r := newTransferRig(t, 900_000)
	tooLarge := filepath.Join(t.TempDir(), "large.bin")
	r.must(os.WriteFile(tooLarge, make([]byte, 2_000_000), 0o600))
	r.tokenFlags = []string{"--bytes-per-second=200000"}
	receiver, sender := r.receive("--once", "--max-size=1MB"), r.send()
	r.awaitPartial(1)
	r.play("eve", "send", "--to=bob", tooLarge).ExpectFailure("too_large")
	r.expectCopy(sender)
	receiver.ExpectSuccess()
}

func TestFailedFilesGiveBothSidesTheReason(t *testing.T) {
	t.Parallel()
	r := newTransferRig(t, 2000)
	r.send("--wait=0").ExpectFailure("bob", "no_such_member", "culvert receive")

	receiver := r.receive("--once", "--max-size=1KB")
	r.send().ExpectFailure("too_large", "1000")
	receiver.ExpectFailure("too_large", "alice", "replay.bin")

	r.play("carol", "pipe")
	receiver = r.receive("--once")
	sender := r.send("--to=carol")
	sender.ExpectFailure("carol", "refused", "culvert pipe")
	receiver.ExpectSuccess()
	if !strings.HasPrefix(sender.Stdout.String(), "bob has replay.bin") {
		t.Error("one player's refusal hid another's success")
	}
}
