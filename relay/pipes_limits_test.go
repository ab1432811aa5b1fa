package relay

import (
	"net"
	"net/netip"
	"testing"
)

func TestDoorCountsHomesAndForgetsThem(t *testing.T) {
	d := newDoor(PipeLimits{MaxConnectionsPerAddress: 1})
	var leaves []func()
	for _, c := range []struct {
		address string
		enters  bool
	}{
		{"192.0.2.1:1", true}, {"192.0.2.1:2", false}, {"[::ffff:192.0.2.1]:3", false}, {"192.0.2.2:1", true},
		{"[2001:db8::1]:1", true}, {"[2001:db8::ffff:2]:1", false}, {"[2001:db8:0:1::1]:1", true},
		{"[fe80::1%eth0]:1", true}, {"[fe80::2%eth0]:1", false}, {"127.0.0.1:1", true}, {"127.0.0.1:2", true},
	} {
		leave, refusal := d.enter(net.UDPAddrFromAddrPort(netip.MustParseAddrPort(c.address)))
		if (refusal == nil) != c.enters {
			t.Fatalf("%s: got %v", c.address, refusal)
		}
		if refusal == nil {
			leaves = append(leaves, leave)
		}
	}
	for _, leave := range leaves {
		leave()
	}
	if d.open != 0 || len(d.byAddress) != 0 {
		t.Errorf("%d are open, from %v", d.open, d.byAddress)
	}
}

func TestCapacityLeavesRoomUnderTheLimit(t *testing.T) {
	for most, want := range map[int]int{0: DefaultCapacity, 2000: 1800, 1: 1} {
		if got := (&Config{PipeLimits: PipeLimits{MaxConnections: most}}).capacity(); got != want {
			t.Errorf("a limit of %d gave a capacity of %d, want %d", most, got, want)
		}
	}
}
