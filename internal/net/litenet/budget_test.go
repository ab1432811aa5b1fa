package litenet

import (
	"net/netip"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/net/litenet/wire"
)

func TestOnlyAnAdmittedPeerMaySendLargeMessages(t *testing.T) {
	w := newWorld(t, ServerConfig{MaxUnadmittedSize: 2000})
	stranger, admitted := w.connect(), w.connect()
	admitted.remote.peer.Admit(false)
	stranger.send(Reliable, pattern(0, 2001))
	admitted.send(Reliable, pattern(0, 2001))
	w.run(time.Second)
	stranger.remote.expectClosed(ReasonTooLarge)
	admitted.remote.expect(Reliable, pattern(0, 2001))
}

func TestASpentAssemblyBudgetHoldsNewcomersBack(t *testing.T) {
	const size = 1 << 20
	w := newWorld(t, ServerConfig{MaxMessageSize: size, Memory: newBudget(6*size, size)})
	host, client, hoarder := w.connect(), w.connect(), w.admit(address(1))
	host.remote.peer.Admit(true)
	part := 0
	hoard := func(parts int) {
		for end := part + parts; part < end; part++ {
			w.ask(address(1), fragment(part, part, 65535, make([]byte, chunkSize)))
		}
	}
	hoard(60)
	host.send(Reliable, pattern(0, size))
	client.send(Reliable, pattern(1, memory.Unreserved), pattern(2, size))
	for range 29 {
		hoard(1)
		w.run(time.Second)
	}
	host.remote.expect(Reliable, pattern(0, size))
	client.remote.expect(Reliable, pattern(1, memory.Unreserved))

	w.run(5 * time.Second)
	hoarder.expectClosed(ReasonStalled)
	client.remote.expect(Reliable, pattern(1, memory.Unreserved), pattern(2, size))
	if held := w.server.env.budget.Held(); held != 0 {
		t.Errorf("%d bytes of the budget never came back", held)
	}
}

func TestAClientThatIsHeldBackDoesNotStall(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c, messages := w.connect(), wholePackets(300)
	c.remote.peer.Pause()
	c.send(Reliable, messages...)
	w.run(2 * time.Minute)
	c.remote.peer.Resume()
	w.run(time.Second)
	c.remote.expect(Reliable, messages...)
}

func TestFullQueuesCloseThePeerFurthestBehind(t *testing.T) {
	w := newWorld(t, ServerConfig{Memory: newBudget(3*QueueCost(4*queueStep), defaultMaxMessageSize)})
	host, furthest, behind, sender := w.connect(), w.connect(), w.connect(), w.connect()
	host.remote.peer.Admit(true)
	steps := func(n int) []byte { return pattern(n, n*queueStep*chunkSize) }
	w.keep = func(toServer bool, datagram wire.Packet) bool { return toServer || len(datagram) < 100 }
	host.remote.send(Reliable, steps(8))
	furthest.remote.send(Reliable, steps(3))
	behind.remote.send(Reliable, steps(2))
	w.run(time.Second)
	furthest.remote.expectClosed(ReasonOverloaded)

	sender.send(Reliable, steps(1))
	w.run(5 * time.Second)
	sender.remote.expect(Reliable) // it waits for the host's queue

	w.keep = nil
	w.run(5 * time.Second)
	host.expect(Reliable, steps(8))
	behind.expect(Reliable, steps(2))
	sender.remote.expect(Reliable, steps(1))
	if held := w.server.env.budget.Held(); held != 0 {
		t.Errorf("%d bytes are still counted", held)
	}
}

func TestAnAddressThatDoesNotHearUsIsRationed(t *testing.T) {
	forged := netip.MustParseAddrPort("127.0.0.2:1")
	for name, begin := range map[string]func(*world) []byte{
		"at first": func(*world) []byte { return request(1) },
		"after a move": func(w *world) []byte {
			return wire.AppendResume(nil, w.admit(address(1)).peer.conn.identity)
		},
	} {
		w := newWorld(t, ServerConfig{})
		credit := 0
		say := func(datagram []byte) {
			credit += amplification * len(datagram)
			w.ask(forged, datagram)
			w.run(10 * time.Millisecond)
		}
		say(begin(w))
		say(ordered(0, []byte("join")))
		r := w.accepted[0]
		for _, miss := range []int{100, 200, 0} { // a right guess comes too late
			say(wire.AppendPong(nil, 0, r.peer.conn.ping.Add(miss), w.now))
		}
		for range 20 {
			r.send(Reliable, pattern(0, 20))
			r.send(Unreliable, pattern(0, 1000))
			say(wire.AppendPing(nil, 0, 1))
		}
		w.run(time.Minute)
		for _, packet := range w.sent {
			if packet.Remote == forged {
				credit -= len(packet.Data)
			}
		}
		if credit < 0 {
			t.Errorf("%s: %d bytes too many", name, -credit)
		}
	}
}

func TestARealClientProvesANewAddress(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c, messages := w.connect(), wholePackets(100)
	c.addr = netip.MustParseAddrPort("127.0.0.2:1")
	c.remote.send(Reliable, messages...)
	w.run(2 * time.Second)
	c.expect(Reliable, messages...)
}

func TestTheFirstAnswerDoesNotWaitForTheProof(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	w.ask(address(1), request(1))
	r := w.accepted[0]
	r.onMessage = func(Mode, []byte) { r.send(Reliable, pattern(0, 49)) } // the longest answer to a room request
	w.ask(address(1), ordered(0, []byte{1, 4, 0}))
	packets := unmerged(w.sent[len(w.sent)-1].Data)
	if len(packets) < 2 || packets[0].Seq().Since(0) <= 0 || packets[1].Kind() != wire.ReliableMerged {
		t.Errorf("got %x, want a ping that the library answers, and the message", packets)
	}
}
