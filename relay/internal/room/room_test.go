package room

import (
	"errors"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/relay/blitz"
)

func TestEphemeralRoom(t *testing.T) {
	r := newRig(t)
	host, clients := r.ephemeral(3)
	if !regexp.MustCompile(`^[A-HJ-NP-Z2-9]{8} [0-9A-F]{32}$`).MatchString(host.code + " " + host.hostToken) {
		t.Fatalf("code %q and token %q", host.code, host.hostToken)
	}
	late := r.join(host.code).expect("0902")

	clients[0].leave()
	host.send(blitz.Kick{ClientID: 2}).send(blitz.Kick{ClientID: 2}).send(blitz.Kick{ClientID: blitz.AllClients})
	clients[1].expect(closed(disconnected(2))).send(blitz.HostRegister{MaximumClients: 1}).expect().leave()
	clients[2].send(blitz.Kick{ClientID: 3})
	late.send(blitz.ClientJoin{RoomCode: []byte(host.code)}).expect(joinSuccess)
	host.expect(disconnected(1), disconnected(2), connected(4)).leave()

	clients[2].expect(closed(disconnected(3)))
	late.expect(closed(disconnected(4)))
	r.join(host.code).expect("0901")
	if r.IsHostToken(host.code, host.hostToken) || len(r.List()) > 0 {
		t.Fatal("the room outlived its host")
	}
}

func TestFormatIsCheckedBeforeRole(t *testing.T) {
	r := newRig(t)
	host, clients := r.ephemeral(1)
	for _, p := range []*peer{r.connect(), host, clients[0]} {
		p.send(raw{1, 4}).send(blitz.HostRegister{}).expect("0906", "0906")
		p.send(raw{2, 8, 0}).send(blitz.ClientJoin{RoomCode: []byte("AAAA0AAA")}).expect("0901", "0901")
		p.send(raw{0x0a, 8}).expect("0904")
		for _, ignored := range []raw{{}, {0}, {3, 1, 0, 0, 0}, {5}, {6, 1}, {8}, {0x0e}, {0xff}} {
			p.send(ignored).expect()
		}
	}
	unknown := []byte("AAAAAAAA")
	for _, p := range []*peer{host, clients[0]} {
		p.send(blitz.HostRegister{MaximumClients: 1}).send(blitz.ClientJoin{RoomCode: unknown}).
			send(blitz.HostClaim{RoomCode: unknown}).expect()
	}
	r.connect().send(blitz.HostClaim{RoomCode: unknown}).send(blitz.HostClaim{RoomCode: []byte(host.code)}).
		expect("0901", "0904")
}

func TestMigration(t *testing.T) {
	r := newRig(t)
	code := r.persistent()
	first := r.join(code).expect("HostPromoted")
	second, third := r.join(code).expect(joinSuccess, hostUnavailable), r.join(code).expect(joinSuccess, hostUnavailable)
	second.send(blitz.ClientData{}).send(first.ack()).expect()
	first.send(blitz.HostPromotionAck{RoomCode: []byte(code)}).expect()
	first.send(first.ack()).expect(closed("")).leave()

	host := r.connect().send(blitz.HostClaim{RoomCode: []byte(code), ClaimToken: []byte(strings.ToLower(first.claim) + "x")})
	host.expect("0904").send(blitz.HostClaim(first.ack())).expect("RoomCreated", connected(2), connected(3))
	r.connect().send(blitz.HostClaim(first.ack())).expect("0904")
	second.expect(hostAvailable)
	third.expect(hostAvailable)
	if len(r.departures) > 0 || !r.IsHostToken(strings.ToLower(code), host.hostToken) {
		t.Fatalf("a promotion reported departures %v, or gave no token", r.departures)
	}

	r.must(r.RemoveHost(r.now, code))
	host.expect(closed("0907"))
	second.expect(hostUnavailable, "HostPromoted")
	third.expect(hostUnavailable)
	if err := r.RemoveHost(r.now, code); !errors.Is(err, ErrNoHost) || r.IsHostToken(code, host.hostToken) ||
		r.IsHostToken(code, "") || r.departures[code+"/1"] != 1 {
		t.Fatalf("the old host lingers: %v, %v", err, r.departures)
	}

	// A claim that beats the acknowledgement closes the candidate.
	r.connect().send(blitz.HostClaim(second.ack())).expect("RoomCreated", connected(3))
	second.expect(closed(""))
}

func TestOffersThatFail(t *testing.T) {
	r := newRig(t)
	code := r.persistent()
	leaver, sleeper, acker, last := r.join(code), r.join(code), r.join(code), r.join(code)
	leaver.leave()
	r.connect().send(blitz.HostClaim(leaver.ack())).expect("0904")
	sleeper.expect(joinSuccess, hostUnavailable, hostUnavailable, "HostPromoted")

	r.wait(blitz.ClaimLifetime - 1)
	sleeper.expect()
	r.wait(1)
	sleeper.expect(closed(""))
	acker.send(acker.ack())

	// Expiry is tested before a claim, even if no tick has come.
	r.now = r.now.Add(blitz.ClaimLifetime)
	r.connect().send(blitz.HostClaim(acker.ack())).expect("0904")
	last.expect(joinSuccess, hostUnavailable, hostUnavailable, hostUnavailable, hostUnavailable, "HostPromoted")

	waiting := r.join(code).expect(joinSuccess, hostUnavailable)
	r.must(r.Delete(r.now, code))
	last.expect(closed("0905"))
	waiting.expect(closed("0905"))
}

func TestForwarding(t *testing.T) {
	r := newRig(t)
	host, clients := r.ephemeral(2)
	for channel := range blitz.Channel(3) {
		hex := string('0' + rune(channel))
		clients[1].sendOn(channel, blitz.ClientData{Channel: channel, Payload: []byte{0xaa}})
		host.expect("05020000000" + hex + "aa")
		host.sendOn(channel, blitz.HostData{ClientID: 1, Channel: channel, Payload: []byte{0xbb}})
		host.sendOn(channel, blitz.HostData{ClientID: blitz.AllClients, Channel: channel})
		clients[0].expect("050"+hex+"bb", "050"+hex)
		clients[1].expect("050" + hex)
	}
	clients[0].send(blitz.ClientData{Channel: 3}).send(blitz.ClientData{Channel: blitz.Unreliable})
	host.send(blitz.HostData{ClientID: 9}).send(raw{5, 1, 0}).expect()
	clients[0].expect()
	if drops := r.Drops(); drops["wrong_channel"] != 2 || drops["unknown_target"] != 1 || drops["malformed"] != 1 {
		t.Fatalf("counted %v", drops)
	}
}

func TestEachClientsBacklogIsJudgedAlone(t *testing.T) {
	r := newRig(t)
	host, clients := r.ephemeral(3)
	clients[0].backlog, clients[1].backlog, clients[2].backlog = 255, 2046, 2047
	host.sendOn(blitz.Unreliable, blitz.HostData{ClientID: blitz.AllClients, Channel: blitz.Unreliable})
	clients[0].expect("0501")
	host.send(blitz.HostData{ClientID: blitz.AllClients, Payload: make([]byte, 2000)}).expect(disconnected(3))
	clients[1].expect("0500" + strings.Repeat("00", 14))
	clients[2].expect(closed(""))
}

func TestClientsArePausedAndTheHostNeverClosed(t *testing.T) {
	r := newRig(t)
	host, clients := r.ephemeral(2)
	host.backlog = 1 << 20
	clients[0].send(blitz.ClientData{Payload: make([]byte, 500_000)})
	clients[1].send(blitz.ClientData{})
	if !clients[0].paused || clients[1].paused || host.notifyBelow == 0 {
		t.Fatal("the sender of the large message alone must be paused")
	}
	host.log = nil
	for _, client := range clients {
		client.sendOn(blitz.Unreliable, blitz.ClientData{Channel: blitz.Unreliable})
	}
	host.expect("050200000001")
	r.wait(time.Second)
	clients[1].leave()
	r.join(host.code).expect("0902")
	host.backlog = 0
	if host.conn.Drained(); clients[0].paused {
		t.Fatal("the client stays paused")
	}

	host.log = nil
	for range 100 {
		clients[0].sendOn(blitz.Unreliable, blitz.ClientData{Channel: blitz.Unreliable, Payload: make([]byte, 998)})
	}
	if len(host.log) != 10 || r.Drops()["over_rate"] != 90 {
		t.Fatalf("%d messages passed the rate", len(host.log))
	}
}

func TestAClientIsResumedWhileOthersKeepTheBacklogLong(t *testing.T) {
	r := newRig(t)
	host, clients := r.ephemeral(2)
	for _, client := range clients {
		host.backlog += 1000
		client.send(blitz.ClientData{Payload: make([]byte, 1000*1340-blitz.HostDataHeaderSize)})
	}
	host.backlog = 1000
	if host.conn.Drained(); clients[0].paused || !clients[1].paused || host.notifyBelow > host.backlog {
		t.Fatalf("paused: %v and %v, until %d", clients[0].paused, clients[1].paused, host.notifyBelow)
	}
}

func TestLimits(t *testing.T) {
	r := newRig(t)
	host, _ := r.ephemeral(0)
	guesser, idler := r.connect(), r.connect()
	for range testLimits.MaxFailedJoins - 1 {
		guesser.send(blitz.ClientJoin{RoomCode: []byte("AAAAAAAA")}).expect("0901")
		host.send(raw{2}).expect("0901")
	}
	guesser.send(blitz.ClientJoin{RoomCode: []byte("AAAAAAAA")}).expect(closed("0901"))
	guesser.send(blitz.ClientJoin{RoomCode: []byte(host.code)}).expect()
	host.send(raw{2}).expect()

	if next := r.Tick(r.now); next != r.now.Add(testLimits.RoleTimeout) || len(r.Alarm()) == 0 {
		t.Fatalf("the next tick is at %v", next)
	}
	r.wait(testLimits.RoleTimeout)
	idler.expect(closed(""))
	r.wait(time.Hour)
	host.expect()

	for range testLimits.MaxRooms - 1 {
		r.persistent()
	}
	r.connect().send(blitz.HostRegister{MaximumClients: 1}).expect("09ff")
	if _, err := r.Create(1, false, Patch{}); !errors.Is(err, ErrTooManyRooms) {
		t.Fatalf("got %v", err)
	}
}

func TestMetadata(t *testing.T) {
	r := newRig(t)
	code := r.persistent()
	_, err := r.Update(code, Patch{Add: []Entry{{"Mode", "a"}, {"MODE", "b"}, {"É", "c"}, {"", "d"}, {"ı", "e"}, {"i", "f"}}})
	r.must(err)
	_, err = r.Update(code, Patch{Remove: []string{"é", "unknown"}, Add: []Entry{{"é", "g"}}})
	r.must(err)
	_, err = r.Update(code, Patch{DisplayName: new("name"), Add: []Entry{{"large", strings.Repeat("x", 100)}}})
	if _, ok := errors.AsType[ValueError](err); !ok {
		t.Fatalf("got %v", err)
	}
	info, err := r.Get(code)
	r.must(err)
	want := map[string]string{"Mode": "b", "é": "g", "": "d", "ı": "e", "i": "f"}
	if !maps.Equal(info.Metadata, want) || info.DisplayName != "" {
		t.Fatalf("got %+v", info)
	}
}
