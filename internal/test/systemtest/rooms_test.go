package systemtest

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/room"
)

func TestRoomDataThroughHeavyLoss(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		host := w.player("host", "").hostRoom(1)
		client := host.admit("client", 1)
		bad := simnet.Link{Delay: 10 * time.Millisecond, Jitter: 15 * time.Millisecond, Loss: 0.2, Duplicate: 0.1}
		host.host.SetLink(bad, bad)
		client.host.SetLink(bad, bad)

		count := fewerWhenRacing(34_000) // one to a packet, so that sequences wrap on both legs
		w.spawn(func(context.Context) {
			for n := range count {
				client.say(numbered(n, 700), pipe.Reliable)
			}
		})
		host.expectNumbers(1, count)

		large := randomBytes(2 << 20)
		host.say(large, pipe.Reliable)
		client.say(large, pipe.Reliable)
		if !bytes.Equal(client.expect(room.EventMessage, 0).Data, large) ||
			!bytes.Equal(host.expect(room.EventMessage, 1).Data, large) {
			w.Fatal("the large message was damaged")
		}
		host.hearsNothing()
	})
}

func TestSourcePortChangesMidStream(t *testing.T) {
	t.Parallel()
	for _, who := range []int{0, 1} {
		t.Run(fmt.Sprint("in a room, of side ", who), func(t *testing.T) {
			withRooms(t, func(w *world) {
				host := w.player("host", "").hostRoom(1)
				client := host.admit("client", 1)
				for n := range 200 {
					if n == 100 {
						[]*occupant{host, client}[who].host.Rebind()
					}
					host.say(numbered(n, 500), pipe.Reliable)
					client.say(numbered(n, 500), pipe.Reliable)
					time.Sleep(10 * time.Millisecond)
				}
				sent := time.Now()
				host.expectNumbers(1, 200)
				client.expectNumbers(0, 200)
				if late := time.Since(sent); late > time.Second {
					w.Fatalf("the last message was %v late", late)
				}
				host.hearsNothing()
			})
		})
	}
	t.Run("of a pipe member who only listens", func(t *testing.T) {
		inWorld(t, func(w *world) {
			alice, bob := w.pair("quic", "quic")
			w.every(10*time.Millisecond, func(n int) { w.must(alice.Broadcast(numbered(n, 500), pipe.Reliable)) })
			for n := range 600 {
				if n == 100 {
					bob.host.Rebind()
				}
				if got := bob.expect(sdk.EventMessage, "alice").Data; numberOf(got) != n || ageOf(got) > 3*time.Second {
					w.Fatalf("got message %d after %v, want %d", numberOf(got), ageOf(got), n)
				}
			}
			bob.says("and back")
			alice.hears("bob", "and back")
		})
	})
}

func TestSourcePortOfAPipeMemberWhoTalksChanges(t *testing.T) {
	t.Parallel()
	onDatagramTransports(t, func(w *world, via string) {
		alice, bob := w.pair(via, via)
		w.every(10*time.Millisecond, func(n int) {
			if n == 50 {
				bob.host.Rebind()
			}
			w.must(alice.Broadcast(numbered(n, 500), pipe.Reliable))
			w.must(bob.Broadcast(numbered(n, 500), pipe.Reliable))
		})
		for n := range 150 {
			for _, got := range []sdk.Event{bob.expect(sdk.EventMessage, "alice"), alice.expect(sdk.EventMessage, "bob")} {
				if numberOf(got.Data) != n || ageOf(got.Data) > 3*time.Second {
					w.Fatalf("got %s's message %d after %v, want %d", got.From, numberOf(got.Data), ageOf(got.Data), n)
				}
			}
		}
	})
}

func TestFullRoomWindowOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	for _, who := range []int{0, 1} {
		withRooms(t, func(w *world) {
			host := w.player("host", "").hostRoom(1)
			client := host.admit("client", 1)
			offline := []*occupant{host, client}[who]
			offline.unplug()
			for n := range 100 {
				host.say(numbered(n, 1000), pipe.Reliable)
				client.say(numbered(n, 1000), pipe.Reliable)
			}
			time.Sleep(3 * time.Second)
			offline.plugIn()
			host.expectNumbers(1, 100)
			client.expectNumbers(0, 100)
		})
	}
}

func TestFrozenHostKeepsItsRoomAndItsPipe(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		host := w.player("host", "").hostRoom(8)
		var clients []*occupant
		for id := range int32(8) {
			clients = append(clients, host.admit(fmt.Sprint("client ", id), id+1))
		}
		hostVoice, clientVoice := w.meet(host.player, clients[0].player, "voice")

		// The clients send more than twice what makes the original close a host.
		host.unplug()
		for n := range 600 {
			for _, client := range clients {
				client.say(numbered(n, 100), pipe.Reliable)
			}
			w.must(clientVoice.Broadcast(nil, pipe.Unreliable))
			time.Sleep(time.Second / 30)
		}
		host.plugIn()

		next := map[int32]int{}
		for range 600 * len(clients) {
			event, _ := host.within(time.Minute)
			if event.Kind != room.EventMessage || numberOf(event.Data) != next[event.From] {
				w.Fatalf("got %+v, want message %d", event, next[event.From])
			}
			next[event.From]++
		}
		hostVoice.says("loaded")
		clientVoice.hears("host", "loaded")
	})
}

func TestNothingAClientSendsClosesItsHost(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		host := w.player("host", "").hostRoom(2)
		flooder, bystander := host.admit("flooder", 1), host.admit("bystander", 2)
		host.host.SetLink(nearby, simnet.Link{Delay: nearby.Delay, BitsPerSecond: 4_000_000})
		w.spawn(func(ctx context.Context) {
			context.AfterFunc(ctx, func() { _ = flooder.Close() })
			for flooder.SendToHost(make([]byte, 1000), pipe.Reliable) == nil {
			}
		})
		w.every(time.Second/30, func(n int) {
			bystander.say(numbered(n, 100), pipe.Reliable)
			bystander.say(numbered(n, 100), pipe.Unreliable)
		})
		got := map[pipe.Delivery]int{}
		for began := time.Now(); time.Since(began) < 40*time.Second; {
			event, _ := host.within(time.Second)
			if event.Kind != room.EventMessage || event.From == 2 && ageOf(event.Data) > 2*time.Second {
				w.Fatalf("got %v from %d (%v), or got it late", event.Kind, event.From, event.Err)
			}
			if event.From == 2 {
				got[event.Delivery]++
			}
		}
		if got[pipe.Reliable] < 1150 || got[pipe.Unreliable] < 1000 {
			w.Fatalf("of the bystander's 1,200 messages of each kind, %v came", got)
		}
	})
}

func TestSeatIsFreeOnceItsHolderHasSaidGoodbye(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		host := w.player("host", "").hostRoom(1)
		for id := range int32(5) {
			w.must(host.admit("client", id+1).Close())
			host.expect(room.EventDisconnected, id+1)
		}
	})
}

// record keeps every datagram that a player sends to a port of the relay, until it is stopped.
func (p *player) record(port uint16) (stop func() [][]byte) {
	var sent [][]byte
	p.w.net.Filter(func(from, to netip.AddrPort, payload []byte) bool {
		if from.Addr().String() == p.ip && to.Port() == port {
			sent = append(sent, bytes.Clone(payload))
		}
		return true
	})
	return func() [][]byte {
		p.w.net.Filter(nil)
		return sent
	}
}

// stranger is a bare socket on a new machine.
func (w *world) stranger(port int) (host *simnet.Host, send func([]byte)) {
	host = w.net.Host(w.nextIP())
	socket, err := host.ListenPacket(":0")
	w.must(err)
	return host, func(datagram []byte) {
		_, err := socket.WriteTo(datagram, &net.UDPAddr{IP: net.ParseIP(relayIP), Port: port})
		w.must(err)
	}
}

// roomTraffic is all that a client sends in a short visit, starting with its connect request.
func (w *world) roomTraffic(code string) [][]byte {
	visitor := w.player("visitor", "")
	stop := visitor.record(relay.DefaultRoomPort)
	client := visitor.joinRoom(code)
	for _, delivery := range deliveries {
		client.say([]byte("hello"), delivery)
	}
	client.say(make([]byte, 1400), pipe.Reliable)
	time.Sleep(3 * time.Second)
	w.must(client.Close())
	return stop()
}

func TestStrangersGetNoMoreThanTheySend(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		var lines lineCounter
		w.startBroker()
		config := w.relayConfig()
		config.Rooms, config.Transports, config.Logger = roomConfig(), nil, slog.New(slog.NewTextHandler(&lines, nil))
		w.startRelay(config)
		roomPackets := w.roomTraffic(w.player("host", "").hostRoom(1).Code())
		alice := w.player("alice", "quic")
		stop := alice.record(relay.DefaultPipePort)
		w.must(alice.join("voice").Close())
		quicPackets := stop()
		time.Sleep(time.Minute)
		connections, logged := w.relay.Connections(), lines.Load()

		answered := 0
		begin := func(port int, most func(sent int) int, packets ...[]byte) (judge func()) {
			host, send := w.stranger(port)
			for _, packet := range packets {
				send(packet)
			}
			return func() {
				stats := host.Stats()
				if answered += stats.PacketsReceived; stats.BytesReceived > most(stats.BytesSent) {
					w.Errorf("%d bytes to port %d drew %d", stats.BytesSent, port, stats.BytesReceived)
				}
			}
		}
		// Recorded packets name one connection, so each try must be over before the next.
		try := func(port int, most func(sent int) int, packets ...[]byte) {
			judge := begin(port, most, packets...)
			time.Sleep(time.Minute)
			judge()
		}
		same := func(sent int) int { return sent }
		// quic-go checks its limit before each packet, so the last may pass it.
		thrice := func(sent int) int { return 3*sent + 1199 }
		for _, packet := range roomPackets {
			try(relay.DefaultRoomPort, same, packet)
		}
		for i, packet := range quicPackets {
			try(relay.DefaultPipePort, thrice, packet)
			try(relay.DefaultPipePort, thrice, quicPackets[:i+1]...) // a handshake's first message spans packets
		}
		var judges []func()
		for kind := range byte(32) {
			judges = append(judges, begin(relay.DefaultRoomPort, same, []byte{kind}),
				begin(relay.DefaultRoomPort, same, append([]byte{kind}, make([]byte, 14)...)))
		}
		for _, greeting := range []string{"", "GET / HTTP/1.1\r\n\r\n", "\x16\x03\x01\x02\x00\x01"} {
			conn, err := w.net.Host(w.nextIP()).Dial(w.Context(), fmt.Sprint(relayIP, ":", relay.DefaultPipePort))
			w.must(err)
			_, err = conn.Write([]byte(greeting))
			w.must(err)
		}
		time.Sleep(time.Minute)
		for _, judge := range judges {
			judge()
		}
		if open := w.net.Host(relayIP).Stats().TCPConnections; open > 2 || lines.Load() > logged+1 { // of the timeouts
			w.Fatalf("%d sockets are open with the two to the broker, and %d lines were logged", open, lines.Load()-logged)
		}
		if answered == 0 || w.relay.Connections() != connections {
			w.Fatalf("%d packets were answered, and %d connections are left", answered, w.relay.Connections()-connections)
		}
	})
}

func TestManyStrangersGetLessThanTheySend(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		var strangers []*player
		var joining sync.WaitGroup
		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Second)
		defer cancel()
		ticket := w.ticket("alice", "voice")
		for range 200 {
			p := w.player("alice", "quic")
			strangers = append(strangers, p)
			p.host.SetLink(nearby, simnet.Link{Down: true}) // as if its address were forged
		}
		before := w.net.Host(relayIP).Stats()
		for _, p := range strangers {
			joining.Go(func() { _, _ = p.client.Join(ctx, ticket) }) // none can finish
		}
		joining.Wait()
		after := w.net.Host(relayIP).Stats()
		if in, out := after.BytesReceived-before.BytesReceived, after.BytesSent-before.BytesSent; out > in || out == 0 {
			w.Fatalf("%d bytes drew %d", in, out)
		}
	})
}

func TestBrokenPacketsCostOthersNothing(t *testing.T) {
	withRooms(t, func(w *world) {
		packets := w.roomTraffic(w.player("decoy", "").hostRoom(1).Code())
		host := w.player("host", "").hostRoom(1)
		client := host.admit("client", 1)
		stop := w.every(10*time.Millisecond, func(n int) { client.say(numbered(n, 100), pipe.Unreliable) })
		began, before, connections := time.Now(), heapInUse(), w.relay.Connections()

		for _, packet := range packets {
			_, send := w.stranger(relay.DefaultRoomPort)
			send(packets[0])
			for size := range len(packet) {
				send(packet[:size])
				time.Sleep(100 * time.Microsecond)
			}
			send([]byte{13})
			send([]byte{13, 0, 0})
			send([]byte{2, 0, 0, 2, 0, 0})
		}
		for range 200 { // each starts a message of 88 MB, and never finishes it
			_, send := w.stranger(relay.DefaultRoomPort)
			send(packets[0])
			for part := range uint16(8) {
				header := binary.LittleEndian.AppendUint16([]byte{0x81}, part)
				header = binary.LittleEndian.AppendUint16(append(header, 2, 1, 0), part)
				send(append(append(header, 0xff, 0xff), make([]byte, 1340)...))
				time.Sleep(time.Millisecond)
			}
		}
		if grown := heapInUse() - before; grown > 16<<20 {
			w.Fatalf("the heap grew by %d bytes", grown)
		}
		stop()
		host.expectNumbers(1, int(time.Since(began)/(10*time.Millisecond))-1)
		time.Sleep(time.Minute)
		if left := w.relay.Connections() - connections; left != 0 {
			w.Fatalf("%d connections are left", left)
		}
	})
}
