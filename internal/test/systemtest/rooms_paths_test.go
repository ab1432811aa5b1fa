package systemtest

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/sdk/room"
)

func TestRoomUnreliableSizesAroundTheLimit(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{}, func(w *world) {
		host := w.player("host", "").hostRoom(2)
		client, p := host.admit("client", 1), w.pageIn(host.Code())
		host.expect(room.EventConnected, 2)
		for _, delivery := range []pipe.Delivery{pipe.Unreliable, pipe.Sequenced} {
			pass := func(data []byte) {
				host.say(data, delivery)
				client.say(data, delivery)
				p.expect(blitz.ClientData{Channel: blitz.Channel(delivery), Payload: data})
				if !bytes.Equal(client.expect(room.EventMessage, 0).Data, data) ||
					!bytes.Equal(host.expect(room.EventMessage, 1).Data, data) {
					w.Fatalf("%d %v bytes came damaged", len(data), delivery)
				}
			}
			limit := host.MaxPayload(delivery)
			for n := range 17 {
				pass(randomBytes(limit - 16 + n))
			}
			for n := range 16 {
				over := make([]byte, limit+1+n)
				w.wantText(w.wantCause(host.Broadcast(over, delivery), pipe.ErrTooLarge), fmt.Sprint(limit))
				w.wantText(w.wantCause(client.SendToHost(over, delivery), pipe.ErrTooLarge), fmt.Sprint(limit))
			}
			pass([]byte("small"))
		}
	})
}

// LiteNetLib does not acknowledge unreliable data, so the relay cannot pace it: the router's buffer sets its age.
func TestRoomUnreliableNeverWaitsInTheRelayForASlowClient(t *testing.T) {
	withRooms(t, func(w *world) {
		host := w.player("host", "").hostRoom(1)
		client := host.admit("client", 1)
		client.host.SetLink(nearby, simnet.Link{Delay: nearby.Delay, BitsPerSecond: 200_000, Buffer: 300 * time.Millisecond})
		w.every(8*time.Millisecond, func(n int) { host.say(numbered(n, 1000), pipe.Unreliable) }) // 1 Mbit/s
		listen := func(count int) {
			for range count {
				if age := ageOf(client.expect(room.EventMessage, 0).Data); age > 500*time.Millisecond {
					w.Fatalf("a message was %v old", age)
				}
			}
		}
		listen(50)
		before := heapInUse()
		listen(750) // half a minute, in which 3 MB more is sent than the link takes
		if grown := heapInUse() - before; grown > 1<<20 {
			w.Fatalf("the heap grew by %d bytes", grown)
		}
	})
}

func TestRoomMessageSentTheMomentAJoinIsReported(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{}, func(w *world) {
		host := w.player("host", "").hostRoom(40)
		rough := simnet.Link{Delay: time.Millisecond, Jitter: 30 * time.Millisecond, Loss: 0.1}
		host.host.SetLink(rough, rough)
		for id := int32(1); id < 40; id += 2 {
			greeted := w.spawn(func(context.Context) {
				for _, from := range []int32{id, id + 1} {
					host.expect(room.EventConnected, from)
					w.must(host.Send(from, []byte("welcome"), pipe.Reliable))
					host.expect(room.EventMessage, from)
				}
			})
			native := w.player("client", "")
			native.host.SetLink(rough, rough)
			client := native.joinRoom(host.Code())
			client.say([]byte("hello"), pipe.Reliable)
			client.expect(room.EventMessage, 0)
			time.Sleep(3 * time.Second) // so that the host has heard this client before the next joins

			p := w.pageIn(host.Code()).send(blitz.ClientData{Payload: []byte("hello")})
			p.expect(blitz.ClientData{Payload: []byte("welcome")})
			greeted()
			w.must(p.ws.Close())
			host.expect(room.EventDisconnected, id+1)
			_ = client.Close() // its last acknowledgement may be lost
			host.expect(room.EventDisconnected, id)
		}
	})
}

func TestWebHostOutlastsAFreezeWithItsWindowFull(t *testing.T) {
	t.Parallel()
	for _, freeze := range []time.Duration{3 * time.Second, 20 * time.Second} {
		withWebRooms(t, relay.RoomLimits{}, func(w *world) {
			host := w.openPage().hostRoom()
			client := w.player("client", "").joinRoom(host.code)
			host.expect(blitz.Connected{ClientID: 1})
			host.unplug()
			const count = 300
			for n := range count {
				client.say(numbered(n, 1000), pipe.Reliable)
			}
			time.Sleep(freeze)
			host.plugIn()
			for n := range count {
				var data blitz.HostData
				if w.must(data.Parse(host.next())); numberOf(data.Payload) != n {
					w.Fatalf("after %v, got message %d, want %d", freeze, numberOf(data.Payload), n)
				}
			}
			host.send(blitz.HostData{ClientID: 1, Payload: []byte("loaded")})
			client.expect(room.EventMessage, 0)
		})
	}
}

// A room's fragments have a fixed size, so no large message can cross such a path.
func TestRoomClientOnAPathThatHasShrunkIsClosedWithAReason(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		host := w.player("host", "").hostRoom(1)
		client := host.admit("client", 1)
		client.host.SetLink(nearby, simnet.Link{Delay: nearby.Delay, MaxPayload: 1200})
		host.say(randomBytes(100_000), pipe.Reliable)
		w.wantErr(client.expect(room.EventClosed, 0).Err, pipe.ErrConnectionLost)
		host.expect(room.EventDisconnected, 1)
		w.wantMetric(`room_closes_total{reason="stalled"} 1`)
	})
}
