package room_test

import (
	"crypto/rand"
	"encoding/binary"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk/room"
)

func TestDeliveriesAtAndOverTheirLimits(t *testing.T) {
	limits := map[pipe.Delivery]int{pipe.Reliable: 2_744_314, pipe.Unreliable: 1343, pipe.Sequenced: 1340}
	for delivery, limit := range limits {
		t.Run(delivery.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				host, client := w.pair()
				if got := client.MaxPayload(delivery); got != limit {
					w.Fatalf("MaxPayload is %d, want %d", got, limit)
				}
				over := make([]byte, limit+1)
				_, _ = rand.Read(over)
				for _, data := range [][]byte{{}, over[:limit]} {
					w.must(client.SendToHost(data, delivery))
					w.expect(host, room.Event{Kind: room.EventMessage, From: 1, Data: data, Delivery: delivery})
					w.must(host.Send(1, data, delivery))
					w.expect(client, room.Event{Kind: room.EventMessage, Data: data, Delivery: delivery})
				}
				for _, err := range []error{client.SendToHost(over, delivery), host.Broadcast(over, delivery)} {
					w.wantError(err, pipe.ErrTooLarge)
					if !strings.Contains(err.Error(), strconv.Itoa(limit)) {
						w.Errorf("%q does not name the limit", err)
					}
				}
			})
		})
	}
}

func TestOnlyBroadcastReachesEveryone(t *testing.T) {
	inWorld(t, func(w *world) {
		host, first := w.pair()
		second := w.join(host.Code())
		if host.Send(-1, []byte("stray"), pipe.Reliable) == nil || host.Broadcast(nil, pipe.Sequenced+1) == nil {
			w.Error("a bad id or delivery was accepted")
		}
		w.wantError(first.Broadcast(nil, pipe.Reliable), pipe.ErrNotPermitted)
		w.wantError(first.Kick(2), pipe.ErrNotPermitted)
		w.wantError(host.SendToHost(nil, pipe.Reliable), pipe.ErrNotPermitted)
		w.must(host.Send(1, []byte("one"), pipe.Reliable))
		w.must(host.Broadcast([]byte("all"), pipe.Reliable))
		all := room.Event{Kind: room.EventMessage, Data: []byte("all")}
		w.expect(first, room.Event{Kind: room.EventMessage, Data: []byte("one")}, all)
		w.expect(second, all)
	})
}

func numbered(n int) []byte { return binary.BigEndian.AppendUint32(make([]byte, 1000), uint32(n)) }

// flood sends reliable messages in the background, and reports how that ended.
func flood(client *room.Room, count int) <-chan error {
	result := make(chan error, 1)
	go func() {
		var err error
		for n := 0; n < count && err == nil; n++ {
			err = client.SendToHost(numbered(n), pipe.Reliable)
		}
		result <- err
	}()
	return result
}

func TestSlowHostHoldsTheSenderBackAndLosesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		const count = 6000
		host, client := w.pair()
		sent := flood(client, count)
		time.Sleep(5 * time.Second)
		if len(sent) > 0 {
			w.Fatalf("the sender ended with %v while the host read nothing", <-sent)
		}
		for n := range count {
			w.expect(host, room.Event{Kind: room.EventMessage, From: 1, Data: numbered(n)})
		}
		w.must(<-sent)
	})
}

func TestUnreadUnreliableMessagesLoseTheOldest(t *testing.T) {
	inWorld(t, func(w *world) {
		const count = 2000
		host, client := w.pair()
		for n := range count {
			w.must(host.Send(1, numbered(n), pipe.Sequenced))
			time.Sleep(5 * time.Millisecond)
		}
		time.Sleep(time.Second)
		oldest := int(binary.BigEndian.Uint32(w.next(client).Data[1000:]))
		if kept := count - oldest; kept < 900 || kept > 1100 {
			w.Fatalf("%d messages were kept, want about 1 MiB of them", kept)
		}
		for n := oldest + 1; n < count; n++ {
			w.expect(client, room.Event{Kind: room.EventMessage, Data: numbered(n), Delivery: pipe.Sequenced})
		}
	})
}

func TestCloseDeliversWhatWasSent(t *testing.T) {
	inWorld(t, func(w *world) {
		host, client := w.pair()
		slow := simnet.Link{Delay: 50 * time.Millisecond}
		w.players.SetLink(slow, slow)
		data := make([]byte, 1<<20)
		w.must(client.SendToHost(data, pipe.Reliable))
		w.must(client.Close())
		w.expect(host, room.Event{Kind: room.EventMessage, From: 1, Data: data},
			room.Event{Kind: room.EventDisconnected, From: 1})
	})
}

func TestCloseOnADeadLinkFreesAWaitingSenderAndSaysSo(t *testing.T) {
	inWorld(t, func(w *world) {
		_, client := w.pair()
		w.players.SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		sent := flood(client, 2000)
		time.Sleep(time.Second)
		w.wantError(client.Close(), pipe.ErrTimeout)
		w.wantError(<-sent, pipe.ErrLeft)
	})
}

func TestCloseWaitsForTheLastPacketToBeAcknowledged(t *testing.T) {
	inWorld(t, func(w *world) {
		host, client := w.pair()
		down := simnet.Link{Down: true}
		w.players.SetLink(down, down)
		w.must(client.SendToHost([]byte("late"), pipe.Reliable))
		time.AfterFunc(2*time.Second, func() { w.players.SetLink(simnet.Link{}, simnet.Link{}) })
		w.must(client.Close())
		w.expect(host, room.Event{Kind: room.EventMessage, From: 1, Data: []byte("late")})

		w.players.SetLink(down, down)
		w.must(host.Broadcast([]byte("lost"), pipe.Reliable))
		w.wantError(host.Close(), pipe.ErrTimeout)
	})
}
