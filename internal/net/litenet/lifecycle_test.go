package litenet

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

func TestCloseDeliversWhatIsQueuedAndThenTheFinalMessage(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c, messages, final := w.connect(), wholePackets(100), []byte("bye")
	c.remote.send(Reliable, messages...)
	c.remote.peer.Close(final)
	c.send(Reliable, final)
	c.send(Unreliable, final)
	if err := c.remote.peer.Send(Reliable, nil, final); !errors.Is(err, ErrClosed) {
		t.Errorf("Send after Close: %v", err)
	}
	w.run(100 * time.Millisecond)
	c.expect(Reliable, append(messages, final)...)
	c.expectClosed(ReasonRemote)
	c.remote.expect(Reliable)
	c.remote.expect(Unreliable)
	c.remote.expectClosed(ReasonLocal)
	if !bytes.Equal(c.data, final) || w.server.peers() != 0 {
		t.Errorf("Disconnect carried %q, and %d peers remain", c.data, w.server.peers())
	}
}

func TestCloseGivesUpOnAPeerThatIsGone(t *testing.T) {
	for final, wait := range map[string]time.Duration{"": 0, "bye": drainTimeout} {
		w := newWorld(t, ServerConfig{})
		c := w.connect()
		start := w.now
		var sentAt []time.Duration
		w.keep = func(_ bool, datagram wire.Packet) bool {
			if datagram.Kind() == wire.Disconnect {
				sentAt = append(sentAt, w.now.Sub(start))
			}
			return false
		}
		c.remote.peer.Close([]byte(final))
		w.run(wait + time.Second)
		c.remote.expectClosed(ReasonLocal)
		if len(sentAt) != disconnectTries || sentAt[0] != wait {
			t.Errorf("final %q: Disconnects at %v", final, sentAt)
		}
	}
}

func TestAFrozenPeerKeepsItsPlaceUntilTheTimeout(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c, messages := w.connect(), wholePackets(100)
	if rtt := c.remote.peer.conn.rtt.smoothed; rtt != 2*w.delay {
		t.Errorf("the round trip is %v", rtt)
	}
	w.loss = 1
	c.remote.send(Reliable, messages...)
	w.run(20 * time.Second)
	w.loss = 0
	w.run(5 * time.Minute)
	c.expect(Reliable, messages...)
	w.loss = 1
	w.run(28 * time.Second)
	c.remote.expectClosed("")
	w.run(2 * time.Second)
	c.remote.expectClosed(ReasonTimeout)
	c.expectClosed(ReasonTimeout)
}

func TestAPathThatPassesOnlySmallPacketsStalls(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c := w.connect()
	w.keep = func(_ bool, datagram wire.Packet) bool { return len(datagram) <= 1200 }
	c.remote.send(Reliable, pattern(0, 1300))
	for range 31 {
		_ = c.remote.peer.Send(Reliable, nil, []byte("acknowledged, but no progress"))
		w.run(time.Second)
	}
	c.remote.expectClosed(ReasonStalled)
	c.expectClosed(ReasonRemote)
}

func TestAChangeOfAddressIsFollowed(t *testing.T) {
	for name, port := range map[string]int{"same shard": 2000, "other shard": 2001} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, ServerConfig{})
			c, messages := w.connect(), wholePackets(500)
			c.send(Reliable, messages...)
			c.remote.send(Reliable, messages...)
			w.run(35 * time.Millisecond)
			c.addr = address(port)
			w.run(2 * time.Second)
			c.expect(Reliable, messages...)
			c.remote.expect(Reliable, messages...)
			known := len(w.server.shards[0].peers) + len(w.server.shards[1].peers)
			if c.remote.peer.Addr() != c.addr || len(w.accepted) != 1 || known != 1 {
				t.Errorf("at %v, after %d accepts, under %d addresses", c.remote.peer.Addr(), len(w.accepted), known)
			}
		})
	}
}

func TestAResumeNeedsTheWholeIdentity(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c := w.connect()
	id := c.peer.conn.identity
	for _, guess := range []wire.Identity{
		{ID: id.ID ^ 1, ConnectTime: id.ConnectTime},
		{ID: id.ID, ConnectTime: id.ConnectTime + 1},
		{ID: id.ID, ConnectTime: id.ConnectTime, Number: 1},
	} {
		if answers := w.ask(address(1), wire.AppendResume(nil, guess)); len(answers) != 1 || !answers[0].IsResumeRefusal() {
			t.Errorf("%+v was answered with %x", guess, answers)
		}
	}
	if w.run(time.Second); c.remote.peer.Addr() != c.addr {
		t.Error("the connection moved")
	}
}

func TestAClientLearnsThatItWasForgotten(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c := w.connect()
	w.shardFor(c.addr).evict(w.now, c.remote.peer, (*conn).end, ReasonTimeout)
	w.run(clientPingInterval + 4*w.delay)
	c.expectClosed(ReasonPeerNotFound)
}

func TestAClientDoubtsThatItWasForgottenAsItWasAccepted(t *testing.T) {
	l := newListener(t, true, wire.Identity{})
	discard := &packer{emit: func([]byte) {}}
	l.peer.receive(epoch, wire.AppendResumeRefusal(nil), discard)
	if l.peer.conn.state != open {
		t.Fatal("a refusal that raced the accept closed the connection")
	}
	l.peer.receive(epoch.Add(acceptGrace), wire.AppendResumeRefusal(nil), discard)
	if reason := l.peer.conn.closure.reason; reason != ReasonPeerNotFound {
		t.Errorf("a later refusal closed it with %q", reason)
	}
}

func TestReconnecting(t *testing.T) {
	w, from := newWorld(t, ServerConfig{Connections: mostPeers(1)}), address(1)
	old := w.admit(from)
	w.ask(from, wire.AppendConnectRequest(nil, 5, loopback4, "wrong"))
	w.ask(from, request(0))
	w.ask(from, wire.AppendDisconnect(nil, 0, 2, nil))
	old.expectClosed("")

	if number := w.ask(from, request(2))[0].Identity().Number; number != 1 {
		t.Errorf("the successor has number %d", number)
	}
	old.expectClosed(ReasonReconnected)
	w.ask(from, ordered(0, []byte("late")))
	w.accepted[1].expect(Reliable)

	w.ask(from, wire.AppendDisconnect(nil, 1, 2, nil))
	if answers := w.ask(from, request(2)); len(answers) != 0 {
		t.Errorf("a late copy of the request was answered with %x", answers)
	}
	if number := w.ask(from, request(3))[0].Identity().Number; number != 2 {
		t.Errorf("the next has number %d", number)
	}
}

func TestAFullServerRefusesUntilSomeoneLeaves(t *testing.T) {
	w := newWorld(t, ServerConfig{Connections: mostPeers(1)})
	first := w.admit(address(1))
	if kind := w.ask(address(2), request(1))[0].Kind(); kind != wire.Disconnect {
		t.Errorf("a full server answered with kind %d", kind)
	}
	w.ask(address(1), wire.AppendDisconnect(nil, 0, 1, nil))
	first.expectClosed(ReasonRemote)
	if kind := w.ask(address(2), request(1))[0].Kind(); kind != wire.ConnectAccept {
		t.Errorf("the freed seat was answered with kind %d", kind)
	}
	w.expectDrops("server_full", 1)
}
