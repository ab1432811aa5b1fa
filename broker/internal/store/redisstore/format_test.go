package redisstore

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/test/redistest"
	"github.com/culvert/culvert/pipe/transport"
)

func expectFormat[R any](t *testing.T, record R, want string) {
	t.Helper()
	want = `{"version":1,"record":{` + strings.Join(strings.Fields(want), "") + `}}`
	if got := string(must(encode(record))); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got := string(must(encode(must(decode[R](want))))); got != want {
		t.Errorf("read back %s\nwant      %s", got, want)
	}
}

// Brokers of two releases share a Redis during an upgrade, so what these tests pin may only be added to.
func TestStoredFormat(t *testing.T) {
	at := time.Date(2030, time.January, 2, 3, 4, 5, 0, time.UTC)
	match := store.Match{
		Match:   grant.Match{App: "a", Name: "m", Instance: "i", Generation: 1, StayInRegion: true},
		RelayID: "r", Run: "u", Region: "eu", LastGrant: 2, Ended: []string{"h"}, EndConfirmed: true, Expires: at,
		Preferred: []string{"eu", "us"},
		Rules:     grant.Rules{List: []grant.Rule{{Player: "p", Pipe: "v", Effect: grant.Send, Allow: true, At: 3}}},
		Room:      heartbeat.Room{Revision: 4, Participants: []uint64{5}, Ended: true}, Members: 6,
	}
	expectFormat(t, match, `
		"app":"a", "name":"m", "instance":"i", "generation":1, "stayInRegion":true,
		"relayId":"r", "run":"u", "region":"eu", "lastGrant":2,
		"rules":{"list":[{"player":"p", "pipe":"v", "effect":"send", "allow":true, "at":3}]},
		"preferred":["eu", "us"], "ended":["h"], "endConfirmed":true,
		"room":{"revision":4, "seats":[5], "ended":true}, "members":6, "expires":"2030-01-02T03:04:05Z"`)
	data := string(must(encode(match)))
	if got := must(decode[store.Match](data)); !reflect.DeepEqual(got, match) {
		t.Errorf("read back %+v, want %+v", got, match)
	}
	expectFormat(t, store.Relay{
		Relay: api.Relay{
			ID: "r", Run: "u", Region: "eu", CertificateHashes: []string{"c"},
			Endpoints: []transport.Endpoint{{Transport: "quic", URL: "q"}},
		},
		Started: at, Sequence: 1, State: heartbeat.Ready, Connections: 2, Capacity: 3, AtShare: []string{"a"}, RegionName: "Europe",
		Probe: api.Probe{UDP: "p"}, RoomAddress: "a", RoomAPI: "b", RoomWeb: "w", LastOrder: 4, Registration: "g",
		Orders: []heartbeat.Order{{Serial: 4, Action: heartbeat.Drain}}, Heard: at, Expires: at,
		Usage:    api.RelayUsage{At: at, Matches: 1, Rooms: 2, BytesIn: 3, BytesOut: 4, Drops: map[string]uint64{"stale": 5}},
		Findings: []heartbeat.Finding{{Serial: 3}}, Unreachable: true,
	}, `
		"relay":{"id":"r", "run":"u", "region":"eu", "certificateHashes":["c"],
			"endpoints":[{"transport":"quic", "url":"q"}]},
		"started":"2030-01-02T03:04:05Z", "sequence":1, "state":"ready", "connections":2, "capacity":3,"atShare":["a"],
		"regionName":"Europe", "probe":{"udp":"p"}, "roomAddress":"a", "roomApi":"b", "roomWeb":"w",
		"usage":{"at":"2030-01-02T03:04:05Z", "matches":1, "rooms":2, "bytesIn":3, "bytesOut":4, "drops":{"stale":5}},
		"findings":[{"serial":3}],
		"orders":[{"serial":4, "action":"drain"}], "lastOrder":4, "registration":"g",
		"heard":"2030-01-02T03:04:05Z", "expires":"2030-01-02T03:04:05Z", "unreachable":true`)
	expectFormat(t, store.Room{
		Code: "C", RelayID: "r", Run: "u", Region: "eu", InUse: true, Expires: at,
		Listing: &api.RoomDetails{DisplayName: "d", MaximumClients: 2, ConnectedClientCount: 1},
	}, `
		"code":"C", "relayId":"r", "run":"u", "region":"eu", "inUse":true,
		"listing":{"displayName":"d", "maximumClients":2, "connectedClientCount":1, "metadata":null},
		"expires":"2030-01-02T03:04:05Z"`)
	expectFormat(t, heartbeat.Snapshot{Instance: "i", Serial: 1}, `"instance":"i", "serial":1, "members":null`)
}

func TestKeyNames(t *testing.T) {
	keys := newLayout("culvert")
	for want, at := range map[string]place{
		"culvert:{matches-14}:record:match:a%3Ab:{c}": keys.match("a:b", "{c}"),
		"culvert:{matches-10}:record:snapshot:i":      keys.snapshot("i"),
		"culvert:{relays}:record:r":                   keys.relay("r"),
		"culvert:{rooms}:record:C":                    keys.room("C"),
	} {
		if at.key() != want {
			t.Errorf("got %s, want %s", at.key(), want)
		}
	}
}

func TestARecordThatIsNotUnderstoodIsLeftAlone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	s, key := open(t, server.URL()), newLayout("culvert").match("app", "m").key()
	for data, advice := range map[string]string{`{"version":3,"record":[]}`: "upgrade", `{}`: "prefix", `?`: "prefix"} {
		must(server.Client().HSet(t.Context(), key, "revision", "r", "json", data).Result())
		_, readErr := s.Match(t.Context(), "app", "m")
		_, writeErr := s.UpdateMatch(t.Context(), "app", "m", countUp)
		for _, err := range []error{readErr, writeErr} {
			if err == nil || !strings.Contains(err.Error(), advice) {
				t.Errorf("%s: got %v, want %q", data, err, advice)
			}
		}
		if got := must(server.Client().HGet(t.Context(), key, "json").Result()); got != data {
			t.Errorf("%s became %s", data, got)
		}
	}
}

func TestARecordWithRolesIsClosedToOlderBrokers(t *testing.T) {
	for _, record := range []any{store.Match{Roles: true}, store.Relay{Orders: []heartbeat.Order{{Action: heartbeat.Hear}}}} {
		if data := string(must(encode(record))); !strings.HasPrefix(data, `{"version":2,`) {
			t.Errorf("got %s", data)
		}
	}
}
