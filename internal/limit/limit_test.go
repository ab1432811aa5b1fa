package limit

import (
	"net/netip"
	"testing"
	"time"
)

func home(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}) }

func TestPendingConnectionsThatCannotBeEvictedKeepAQuarterForOtherAddresses(t *testing.T) {
	pending := Handshaking{Most: 40}.NewPending()
	fill := func(addr netip.Addr) (slots []*Slot) {
		for slot, _ := pending.Enter(addr, nil); slot != nil; slot, _ = pending.Enter(addr, nil) {
			slots = append(slots, slot)
		}
		return slots
	}
	first := fill(home(1))
	for n, want := range []int{crowdedShare, crowdedShare, 2, 0} {
		if got := len(fill(home(2 + n))); len(first) != 30 || got != want {
			t.Fatalf("the first address took %d slots, and another %d", len(first), got)
		}
	}
	first[0].Leave()
	first[0].Leave()
	if got := len(fill(home(9))); got != 1 {
		t.Errorf("one left, and %d entered", got)
	}
}

func TestOnlyADefaultSparesLoopback(t *testing.T) {
	for _, text := range []string{"127.0.0.2", "::1", "::ffff:127.0.0.1"} {
		if addr := netip.MustParseAddr(text); ForAddresses(0, 5, nil).binds(addr) || !ForAddresses(5, 9, nil).binds(addr) {
			t.Errorf("wrong for %s", text)
		}
	}
}

func TestHandshakeRateSharesItsRateAndForgetsQuietAddresses(t *testing.T) {
	limiter, now := NewHandshakeRate(100, PerAddress{Most: 100}, nil), time.Unix(1e9, 0)
	allowed := map[netip.Addr]int{}
	for n := range 10_000 { // for 10 s
		now = now.Add(time.Millisecond)
		for _, addr := range []netip.Addr{home(0), home(1 + n)}[:2-min(n%20, 1)] {
			if limiter.Allow(now, addr) == "" {
				allowed[addr]++
			}
		}
	}
	if flooder := allowed[home(0)]; flooder < 340 || flooder > 350 || len(allowed) != 501 || len(limiter.clients.recent) > 110 {
		t.Errorf("the flooder had %d, %d addresses got in, and %d are remembered", flooder, len(allowed), len(limiter.clients.recent))
	}
}

func TestACrowdNeitherGrowsTheTableNorFreesAFlooder(t *testing.T) {
	const flooder = -1
	buckets, now := NewBuckets[int](1, 1), time.Unix(1e9, 0)
	for i := range 3 * generationSize {
		if i%1000 == 0 && buckets.Of(now, flooder).AllowN(now, 1) != (i == 0) {
			t.Fatalf("the flooder got the wrong answer after %d others", i)
		}
		if !buckets.Of(now, i).AllowN(now, 1) {
			t.Fatalf("newcomer %d was refused", i)
		}
	}
	if size := len(buckets.recent) + len(buckets.older); size > 2*generationSize {
		t.Errorf("it remembers %d clients", size)
	}
}
