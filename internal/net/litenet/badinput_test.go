package litenet

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

// samples holds one recorded datagram of each first byte and size.
func samples(t testing.TB) (datagrams [][]byte) {
	seen := map[[2]int]bool{}
	for _, session := range transcripts(t) {
		for _, d := range session.Datagrams {
			if shape := [2]int{int(d.Hex[0]), len(d.Hex)}; !seen[shape] {
				seen[shape] = true
				datagrams = append(datagrams, d.Hex)
			}
		}
	}
	return datagrams
}

func TestAStrangerGetsBackNoMoreThanItSent(t *testing.T) {
	var log bytes.Buffer
	w := newWorld(t, ServerConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	credit := map[uint16]int{}
	for _, datagram := range samples(t) {
		for range 3 {
			from := address(1 + len(credit))
			credit[from.Port()] = len(datagram)
			w.ask(from, datagram)
		}
	}
	for i, r := range w.accepted {
		r.send(Reliable, pattern(0, 500))
		r.send(Unreliable, pattern(0, 500))
		if i%2 == 0 {
			r.peer.Close(pattern(0, 100))
		}
	}
	w.run(unconfirmedTimeout)
	for _, packet := range w.sent {
		if credit[packet.Remote.Port()] -= len(packet.Data); credit[packet.Remote.Port()] < 0 {
			t.Errorf("%x was one answer too many", packet.Data)
		}
	}
	if len(w.accepted) == 0 || w.server.peers() != 0 {
		t.Errorf("%d accepted, and %d remain", len(w.accepted), w.server.peers())
	}
	if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), "1.x") {
		t.Errorf("the log is %q", log.String())
	}
}

func TestEveryTruncationLeavesOthersAlone(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c := w.connect()
	for i, datagram := range samples(t) {
		w.admit(address(2000 + i))
		for size := range len(datagram) {
			w.ask(address(2000+i), datagram[:size:size])
			w.ask(address(1), datagram[:size:size])
		}
	}
	c.send(Reliable, pattern(0, 5000))
	w.run(time.Minute)
	c.remote.expect(Reliable, pattern(0, 5000))
	if w.server.peers() != 1 {
		t.Errorf("%d peers remain", w.server.peers())
	}
}

func fragment(seq, part, total int, chunk []byte) []byte {
	place := wire.Fragment{ID: 1, Part: uint16(part), Total: uint16(total)}
	return append(wire.AppendFragment(nil, 0, wire.Seq(seq), place), chunk...)
}

func TestBadPacketsAreCountedAndNotDelivered(t *testing.T) {
	unreliable := []byte{byte(wire.Unreliable), 'x'}
	for _, test := range []struct {
		reason   string
		datagram []byte
	}{
		{"malformed", nil},
		{"malformed", []byte{19}},
		{"malformed", merged()},
		{"malformed", merged(nil, unreliable)},
		{"malformed", merged([]byte{byte(wire.Ack)}, unreliable)},
		{"malformed", []byte{byte(wire.ReliableMerged), 0, 0, 2, 9, 0, 'x'}},
		{"oversized", make([]byte, wire.MaxDatagram+1)},
		{"unexpected", merged(merged(unreliable))},
		{"unexpected", merged(wire.AppendDisconnect(nil, 0, 1, nil))},
		{"old_connection", merged([]byte{1 << 5, 'x'})},
		{"unknown_channel", []byte{byte(wire.Channeled), 0, 0, 0, 'x'}},
		{"unknown_channel", []byte{byte(wire.Channeled), 1, 0, 3, 'x'}},
		{"out_of_window", ordered(wire.Window, unreliable)},
		{"bad_fragment", fragment(0, 0, 0, unreliable)},
		{"bad_fragment", fragment(0, 1, 2, unreliable)},
	} {
		w := newWorld(t, ServerConfig{})
		r := w.admit(address(1))
		w.ask(address(1), test.datagram)
		w.expectDrops(test.reason, 1)
		r.expectClosed("")
		for mode := range r.messages {
			r.expect(Mode(mode))
		}
	}
}

func TestAMessageOverTheLimitClosesItsSender(t *testing.T) {
	for _, limit := range []int{100, 100_000} {
		w := newWorld(t, ServerConfig{MaxMessageSize: limit})
		c := w.connect()
		c.send(Reliable, pattern(0, limit), pattern(1, limit+1), pattern(2, 1))
		w.run(time.Second)
		c.remote.expect(Reliable, pattern(0, limit))
		c.remote.expectClosed(ReasonTooLarge)
		c.expectClosed(ReasonRemote)
	}
}

// FuzzPeer feeds a connected peer a list of datagrams, while it echoes, pauses and has data in flight.
func FuzzPeer(f *testing.F) {
	for _, datagram := range samples(f) {
		f.Add(merged(datagram, fragment(0, 0, 2, []byte("a")), fragment(1, 1, 2, []byte("b")), datagram)[1:])
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		w := newWorld(t, ServerConfig{MaxMessageSize: 2000, Timeout: 2 * time.Second})
		r := w.admit(address(1))
		r.send(Reliable, pattern(0, 4000))
		r.onMessage = func(mode Mode, message []byte) {
			_ = r.peer.Send(mode, nil, message) // too large or closed are both fair
			if len(message)%2 == 1 {
				r.peer.Pause()
			} else {
				r.peer.Resume()
			}
		}
		for datagram, rest, ok := wire.NextEntry(script); ok; datagram, rest, ok = wire.NextEntry(rest) {
			w.ask(address(1), datagram)
			w.run(time.Duration(len(datagram)) * time.Millisecond)
		}
		w.run(3 * time.Second)
		if r.reason == "" || w.server.peers() != 0 || w.server.env.budget.Held() != 0 {
			t.Errorf("closed with %q, and %d peers remain", r.reason, w.server.peers())
		}
		for _, packet := range w.sent {
			if !wire.Packet(packet.Data).Valid() {
				t.Errorf("sent %x", packet.Data)
			}
		}
	})
}
