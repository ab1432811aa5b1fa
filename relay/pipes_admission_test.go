package relay

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/pipe"
)

func doorWith(config Config) *admission { return newAdmission(newLimiters(&config)) }

func TestDoorCountsHomesAndForgetsThem(t *testing.T) {
	d := doorWith(Config{Limits: Limits{MaxConnectionsPerAddress: 1}, TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}})
	for range 2 {
		var stays []*countedConn
		for _, c := range []struct {
			address string
			enters  bool
		}{
			{"192.0.2.1", true}, {"192.0.2.1", false}, {"::ffff:192.0.2.1", false}, {"192.0.2.2", true},
			{"2001:db8::1", true}, {"2001:db8::ffff:2", false}, {"2001:db8:0:1::1", true},
			{"127.0.0.1", true}, {"127.0.0.1", false}, {"10.0.0.7", true}, {"10.0.0.7", true},
		} {
			s, refusal := d.enter(netip.MustParseAddr(c.address), func(*pipe.Error) {})
			if (refusal == nil) != c.enters {
				t.Fatalf("%s: got %v", c.address, refusal)
			}
			if refusal == nil {
				stays = append(stays, s)
			}
		}
		for _, s := range stays {
			s.leave()
		}
	}
}

// fill counts how many of an app's players get in, and returns the refusal of the next.
func (d *admission) fill(app string, priority hub.Priority) (admitted int, why string) {
	for ; ; admitted++ {
		s, _ := d.enter(netip.Addr{}, func(*pipe.Error) {})
		if refusal := s.admit(app, priority); refusal != nil {
			s.leave()
			return admitted, refusal.Message
		}
	}
}

func TestDoorKeepsRoomForOtherAppsAndForThoseWhoReturn(t *testing.T) {
	d := doorWith(Config{Capacity: 100, Limits: Limits{MaxPipeConnections: 120}})
	d.expectApps(2)
	for _, step := range []struct {
		app      string
		priority hub.Priority
		want     int
		flag     string
	}{
		{"first", hub.Starting, 80, "--max-app-share"}, {"first", hub.Joining, 10, "--max-app-share"},
		{"other", hub.Starting, 30, "--max-pipe-connections"}, {"first", hub.Returning, 12, "--max-pipe-connections"},
	} {
		if got, why := d.fill(step.app, step.priority); got != step.want || !strings.Contains(why, step.flag) {
			t.Errorf("%+v: %d got in before %q", step, got, why)
		}
	}

	alone := doorWith(Config{Capacity: 100, Limits: Limits{MaxPipeConnections: 120}})
	alone.expectApps(1)
	if got, why := alone.fill("first", hub.Starting); got != 120 {
		t.Errorf("%d of the only app got in before %q", got, why)
	}
}

func TestTheBrokerHearsOfAppsAtTheirShareAndRoomsLeaveTheRest(t *testing.T) {
	d := doorWith(Config{Capacity: 100, Rooms: &RoomConfig{}})
	if capacity, _ := d.placement(500); capacity != 100 {
		t.Errorf("with no app, rooms moved the capacity to %d", capacity)
	}
	d.expectApps(1)
	if capacity, atShare := d.placement(500); capacity != 520 || atShare != nil {
		t.Errorf("beside 500 in rooms: %d, %q", capacity, atShare)
	}
	d.fill("first", hub.Starting)
	if capacity, atShare := d.placement(10); capacity != 100 || !slices.Equal(atShare, []string{"first"}) {
		t.Errorf("with one app at its share: %d, %q", capacity, atShare)
	}
}

func TestCapacityLeavesRoomUnderTheLimit(t *testing.T) {
	for most, want := range map[int]int{1 << 30: int(DefaultCapacityPerCore * cores()), 100: 90, 1: 1} {
		if got := (&Config{Limits: Limits{MaxPipeConnections: most}}).capacity(); got != want {
			t.Errorf("a limit of %d gave a capacity of %d, want %d", most, got, want)
		}
	}
}
