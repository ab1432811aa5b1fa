package shard

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/net/udp"
)

var epoch = time.Unix(1e9, 0)

// refusing is a socket that sends nothing.
type refusing struct{ udp.Socket }

func (refusing) WriteBatch(packets []udp.Packet) int { return len(packets) }

func TestPeersAreServedWhenDirtyOrDueWithNoAllocations(t *testing.T) {
	var loop *Loop[int]
	var served, batches []int
	loop = New(Config[int]{
		Socket: refusing{}, Batch: 2,
		Receive: func(_ time.Time, packet *udp.Packet) { loop.MarkDirty(int(packet.Data[0])) },
		Serve: func(_ time.Time, peer int) {
			served = append(served, peer)
			loop.Send([]byte{1}, netip.AddrPort{}, netip.Addr{})
		},
		SendFailed: func(count int) { batches = append(batches, count) },
	})
	entries, arrivals := make([]Entry[int], 4), []udp.Packet{{Data: []byte{9}}}
	for i := range entries {
		entries[i].Value = i
	}
	allocations := testing.AllocsPerRun(100, func() {
		served, batches = served[:0], batches[:0]
		for i, seconds := range []int{2, 1, 0, 3} {
			loop.Schedule(&entries[i], epoch.Add(time.Duration(seconds)*time.Second))
		}
		loop.Schedule(&entries[2], time.Time{})
		loop.Turn(epoch.Add(2*time.Second), arrivals)
	})
	if !slices.Equal(served, []int{9, 1, 0}) || !slices.Equal(batches, []int{2, 1}) || allocations != 0 {
		t.Errorf("served %v in batches of %v, with %v allocations", served, batches, allocations)
	}
	if next := loop.Deadline(); !next.Equal(epoch.Add(3 * time.Second)) {
		t.Errorf("the next deadline is %v", next)
	}
}

func TestOnlyManyPeersMakeAShardBusy(t *testing.T) {
	for peers, want := range map[int]bool{1: false, 400: true} {
		var loop Loop[int]
		crowd, busy := make([]Entry[int], peers), false
		for i := range 20000 { // a second's worth
			now := epoch.Add(time.Duration(i) * 50 * time.Microsecond)
			loop.Heard(now, &crowd[i%peers])
			busy = loop.load.busy(now)
		}
		if busy != want || loop.load.busy(epoch.Add(time.Minute)) {
			t.Errorf("%d peers: busy is %v, or stays so", peers, busy)
		}
	}
}
