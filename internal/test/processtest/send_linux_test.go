package processtest

import (
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
)

// onSmallDisk returns a rig whose folder is a file system of 8 MiB.
func onSmallDisk(t *testing.T, fileSize int64) *transferRig {
	t.Parallel()
	testneed.Root(t)
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=8m"); err != nil {
		testneed.Missing(t, "the right to mount a tmpfs: "+err.Error())
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	r := newTransferRig(t, fileSize)
	r.dir = dir
	return r
}

func TestOfferThatWouldFillTheDiskIsRefused(t *testing.T) {
	r := onSmallDisk(t, 7800<<10) // it fits, but leaves under a tenth
	receiver := r.receive("--once")
	r.send().ExpectFailure("disk_full")
	receiver.ExpectFailure("disk_full", "free some space")
	if entries := r.entries(); len(entries) > 0 {
		t.Errorf("the folder has %v", entries)
	}
	r.receive("--once", "--keep-free=100KB")
	r.expectCopy(r.send())
}

func TestReceiversOfOneFolderCountEachOthersTransfers(t *testing.T) {
	r := onSmallDisk(t, 4<<20)
	r.receive()
	carol := r.play("carol", "receive", "--once", "--dir", r.dir)
	r.tokenFlags = []string{"--bytes-per-second=50000"}
	slow := r.send()
	r.awaitPartial(1)
	r.tokenFlags = nil
	r.play("dave", "send", "--to=carol", r.source).ExpectFailure("disk_full")
	carol.ExpectFailure("for other transfers")
	slow.Kill()
}

func TestAbandonedPartialFilesMakeRoom(t *testing.T) {
	r := onSmallDisk(t, 6<<20)
	for i := range 8 { // to the last byte
		r.must(os.WriteFile(fmt.Sprintf("%s/.culvert-partial-v1-%064x", r.dir, i), make([]byte, 1<<20), 0o600))
	}
	receiver := r.receive("--once")
	r.send().ExpectSuccess()
	receiver.ExpectSuccess()
}

func TestDiskFilledMidwayFailsBothSidesAndIsFreed(t *testing.T) {
	r := onSmallDisk(t, 3<<20)
	r.tokenFlags = []string{"--bytes-per-second=500000"}
	receiver, sender := r.receive("--once"), r.send()
	r.awaitPartial(1)
	r.must(os.WriteFile(r.dir+"/other", make([]byte, 5<<20), 0o600))
	sender.ExpectFailure("disk_full")
	receiver.ExpectFailure("disk_full", "during the transfer")
	if entries := r.entries(); len(entries) != 1 {
		t.Errorf("the folder has %v", entries)
	}
}

// BenchmarkLargeFile sends 2 GiB over loopback, and needs twice that on the disk. Its rate includes the hashing.
func BenchmarkLargeFile(b *testing.B) {
	const size, memoryTarget = 2 << 30, 64 << 20
	for _, via := range transports {
		b.Run(via, func(b *testing.B) {
			r := newTransferRig(b, size)
			r.shell = r.shell.With("CULVERT_TRANSPORT=" + via)
			r.tokenFlags = []string{"--bytes-per-second=1000000000"}
			b.SetBytes(size)
			peaks := map[string]int64{}
			for b.Loop() {
				receiver, sender := r.receive(), r.send()
				for peak, running := sender.PeakMemory(); running; peak, running = sender.PeakMemory() {
					peaks["sender"] = max(peaks["sender"], peak)
					time.Sleep(20 * time.Millisecond)
				}
				b.StopTimer()
				r.expectCopy(sender)
				for name, p := range map[string]*e2e.Process{"relay": r.relay, "receiver": receiver} {
					peak, _ := p.PeakMemory()
					peaks[name] = max(peaks[name], peak)
				}
				receiver.Stop()
				r.must(os.RemoveAll(r.dir))
				b.StartTimer()
			}
			for name, peak := range peaks {
				if b.ReportMetric(float64(peak)/(1<<20), name+"-MiB"); peak == 0 || peak >= memoryTarget {
					b.Errorf("the %s peaked at %d bytes", name, peak)
				}
			}
		})
	}
}
