package litenet

import (
	"errors"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

func patterns(count int, size func(i int) int) (messages [][]byte) {
	for i := range count {
		messages = append(messages, pattern(i, size(i)))
	}
	return messages
}

// wholePackets are too large to share a packet.
func wholePackets(count int) [][]byte { return patterns(count, func(int) int { return 700 }) }

func TestReliableDataSurvivesABadNetwork(t *testing.T) {
	edges := []int{0, 1, 40, 1344, 1345, 1346, 1347, 2680, 2681, 9000}
	for name, messages := range map[string][][]byte{
		"every shape":     patterns(1000, func(i int) int { return edges[i%len(edges)] }),
		"across the wrap": wholePackets(34000),
		"2 MB":            {pattern(1, 2<<20)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, ServerConfig{})
			c := w.connect()
			w.loss, w.duplicate, w.jitter = 0.2, 0.1, 15*time.Millisecond
			c.send(Reliable, messages...)
			c.remote.send(Reliable, messages...)
			w.run(4 * time.Minute)
			c.expect(Reliable, messages...)
			c.remote.expect(Reliable, messages...)
			if held := w.server.env.budget.Held(); held != 0 || c.peer.Backlog() != 0 {
				t.Errorf("afterwards the budget is %d and the backlog %d", held, c.peer.Backlog())
			}
		})
	}
}

func TestAFullWindowRecoversPromptlyFromAnOutage(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c, messages := w.connect(), wholePackets(200)
	w.loss = 1
	c.remote.send(Reliable, messages...)
	w.run(3 * time.Second)
	w.loss = 0
	w.run(maxBackoff + 100*time.Millisecond)
	c.expect(Reliable, messages...)
}

func TestALostPacketIsResentOnceWithoutWaitingForTheTimer(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c, messages, sends := w.connect(), wholePackets(10), 0
	w.keep = func(toServer bool, _ wire.Packet) bool {
		if !toServer {
			sends++
		}
		return toServer || sends > 1
	}
	c.remote.send(Reliable, messages...)
	w.run(3 * w.delay)
	c.expect(Reliable, messages...)
	if w.run(500 * time.Millisecond); sends != 11 {
		t.Errorf("%d datagrams for 10 packets and one loss", sends)
	}
}

func TestOneTurnsMessagesAndAckShareADatagram(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c := w.connect()
	c.remote.onMessage = func(_ Mode, message []byte) {
		c.remote.send(Reliable, message, message)
		c.remote.send(Unreliable, message)
		c.remote.send(Sequenced, message)
	}
	var packets []int
	w.keep = func(toServer bool, datagram wire.Packet) bool {
		if !toServer {
			packets = append(packets, len(unmerged(datagram)))
		}
		return true
	}
	message := []byte("hello")
	c.send(Reliable, message)
	w.run(500 * time.Millisecond)
	c.expect(Reliable, message, message)
	c.expect(Unreliable, message)
	c.expect(Sequenced, message)
	if len(packets) != 1 || packets[0] != 4 {
		t.Errorf("packets in each datagram: %v, want one datagram of 4", packets)
	}
}

func TestSizesAroundTheUnreliableLimits(t *testing.T) {
	for mode, limit := range map[Mode]int{Unreliable: 1353, Sequenced: 1350} {
		w := newWorld(t, ServerConfig{})
		c, fitting := w.connect(), patterns(17, func(i int) int { return limit - i })
		c.remote.send(mode, fitting...)
		if err := c.remote.peer.Send(mode, []byte{1}, make([]byte, limit)); !errors.Is(err, ErrTooLarge) {
			t.Errorf("one byte too many: %v", err)
		}
		w.run(time.Second)
		c.expect(mode, fitting...)
	}
}

func TestSequencedDropsWhatIsLateAndWraps(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	r := w.admit(address(1))
	for i, seq := range []wire.Seq{0, 2, 1, 2, 16000, 32000, 40000, 0, 32767, 1} {
		w.ask(address(1), append(wire.AppendChanneled(nil, wire.Channeled, 0, seq, wire.ChannelSequenced), byte(i)))
	}
	r.expect(Sequenced, []byte{1}, []byte{4}, []byte{5}, []byte{7}, []byte{9})
}

func TestTheUnreliableQueueIsBounded(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c, messages := w.connect(), wholePackets(1000)
	c.remote.send(Unreliable, messages...)
	w.run(time.Second)
	kept := maxUnreliableQueue / 703
	if n := len(c.messages[Unreliable]); n < kept || n > kept+1 {
		t.Errorf("%d arrived, want about %d", n, kept)
	}
	w.expectDrops("queue_full", uint64(1000-len(c.messages[Unreliable])))
}

func TestBacklogAndDrained(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c := w.connect()
	c.send(Reliable, wholePackets(wire.Window)...)
	c.send(Reliable, pattern(0, 1346), pattern(0, 1), pattern(0, 1), pattern(0, 2681))
	if got := c.peer.Backlog(); got != 6 {
		t.Errorf("a backlog of %d, want 6", got)
	}
	c.peer.NotifyBelow(6)
	if w.run(w.delay); c.drained != 0 {
		t.Error("drained before any ack")
	}
	if w.run(time.Second); c.drained != 1 {
		t.Errorf("drained %d times", c.drained)
	}
}

func TestPauseHoldsTheSenderBackAndLosesNothing(t *testing.T) {
	w := newWorld(t, ServerConfig{})
	c, messages := w.connect(), append(patterns(3, func(int) int { return 5 }), wholePackets(300)...)
	c.remote.onMessage = func(Mode, []byte) { c.remote.peer.Pause() }
	c.send(Reliable, messages...)
	w.run(10 * time.Second)
	c.send(Unreliable, messages[0])
	w.run(time.Second)
	c.remote.expect(Reliable, messages[0])
	c.remote.expect(Unreliable, messages[0])
	if held := c.remote.peer.conn.receiver.held.Len(); held != wire.Window || c.peer.Backlog() == 0 {
		t.Errorf("%d packets held, and a backlog of %d", held, c.peer.Backlog())
	}
	c.remote.onMessage = nil
	c.remote.peer.Resume()
	w.run(time.Second)
	c.remote.expect(Reliable, messages...)
}

func TestHeldMessagesAreDeliveredBeforeClosed(t *testing.T) {
	for reason, leave := range map[Reason]func(*world, *testClient){
		ReasonRemote:  func(_ *world, c *testClient) { c.peer.Close(nil) },
		ReasonTimeout: func(w *world, _ *testClient) { w.loss = 1 },
	} {
		w := newWorld(t, ServerConfig{})
		c, messages := w.connect(), patterns(10, func(i int) int { return 500 * i })
		c.remote.peer.Pause()
		c.send(Reliable, messages...)
		w.run(time.Second)
		leave(w, c)
		w.run(time.Minute)
		c.remote.expect(Reliable, messages...)
		c.remote.expectClosed(reason)
	}
}
