package main

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/culvert/culvert/internal/e2e"
	"github.com/culvert/culvert/internal/testneed"
)

func TestFullDiskFailsBothSidesAndIsFreed(t *testing.T) {
	t.Parallel()
	testneed.Root(t)
	r := newTransferRig(t, 4<<20)
	r.dir = t.TempDir()
	if err := unix.Mount("tmpfs", r.dir, "tmpfs", 0, "size=1m"); err != nil {
		testneed.Missing(t, "the right to mount a tmpfs: "+err.Error())
	}
	t.Cleanup(func() { r.must(unix.Unmount(r.dir, 0)) })
	receiver := r.receive("--once")
	r.send().ExpectFailure("disk_full")
	receiver.ExpectFailure("disk_full", "no space")
	if entries, _ := os.ReadDir(r.dir); len(entries) > 0 {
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
