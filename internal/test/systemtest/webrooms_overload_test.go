package systemtest

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/sdk/room"
)

// listenIn seats a page, and returns a function that tells how much Data it has had, and the greatest age of that.
func (w *world) listenIn(host *occupant, id int32, down simnet.Link) (heard func() (int, time.Duration)) {
	var mu sync.Mutex
	var count int
	var oldest time.Duration
	p := w.dialPage(nil).giveKey().askToJoin(host.Code()).read(func(message []byte) {
		var data blitz.ClientData
		mu.Lock()
		defer mu.Unlock()
		if data.Parse(message) == nil {
			count, oldest = count+1, max(oldest, ageOf(data.Payload))
		}
	})
	host.expect(room.EventConnected, id)
	p.host.SetLink(nearby, down)
	return func() (int, time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		return count, oldest
	}
}

func TestWebUnreliableIsDroppedRatherThanLate(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{}, func(w *world) {
		host := w.player("host", "").hostRoom(3)
		narrow, wide := w.listenIn(host, 1, slow(200_000)), w.listenIn(host, 2, nearby)
		far := w.listenIn(host, 3, simnet.Link{Delay: 200 * time.Millisecond})
		stop := w.every(8*time.Millisecond, func(n int) { host.say(numbered(n, 1000), pipe.Unreliable) })
		time.Sleep(20*time.Second + time.Millisecond)
		stop()
		time.Sleep(time.Second)
		if count, oldest := narrow(); count < 400 || oldest > 500*time.Millisecond {
			w.Errorf("the narrow link has room for 470 messages, and got %d, up to %v old", count, oldest)
		}
		if count, _ := wide(); count != 2500 {
			w.Errorf("the wide link got %d of 2500", count)
		}
		if count, _ := far(); count < 2300 {
			w.Errorf("the long link got %d of 2500", count)
		}
	})
}

func TestStalledWebReaderDelaysNobodyAndIsDropped(t *testing.T) {
	t.Parallel()
	for reason, interval := range map[string]time.Duration{"backlog": 10 * time.Millisecond, "stalled": 40 * time.Millisecond} {
		withWebRooms(t, relay.RoomLimits{}, func(w *world) {
			host := w.player("host", "").hostRoom(2)
			heard, stalled := w.listenIn(host, 1, nearby), w.dialPage(nil).giveKey().askToJoin(host.Code())
			host.expect(room.EventConnected, 2)
			w.every(time.Second, func(int) { _ = stalled.ws.WriteMessage(websocket.BinaryMessage, nil) }) // it is not silent
			w.every(interval, func(n int) { host.say(numbered(n, 1000), pipe.Reliable) })
			host.expect(room.EventDisconnected, 2)
			w.wantMetric(`room_closes_total{reason="` + reason + `"} 1`)
			if count, oldest := heard(); count < 500 || oldest > 100*time.Millisecond {
				w.Fatalf("the other page got %d messages, up to %v old", count, oldest)
			}
		})
	}
}

func TestWebClientIsPausedForASlowHostAndLosesNothingReliable(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{}, func(w *world) {
		host := w.player("host", "").hostRoom(1)
		p := w.pageIn(host.Code())
		host.expect(room.EventConnected, 1)
		host.host.SetLink(nearby, slow(400_000))
		// The pause after the first message outlasts the timeout.
		p.send(blitz.ClientData{Payload: numbered(0, 2_000_000)})
		const count = 600
		w.spawn(func(context.Context) {
			for n := 1; n < count; n++ {
				p.send(blitz.ClientData{Payload: numbered(n, 1000)})
				p.send(blitz.ClientData{Channel: blitz.Unreliable, Payload: numbered(n, 16)})
			}
		})
		time.Sleep(35 * time.Second)
		if sent := p.host.Stats().BytesSent; sent > 2_400_000 {
			w.Fatalf("the page was not held back: it has sent %d bytes", sent)
		}
		for n := 0; n < count; {
			switch event, _ := host.within(2 * time.Minute); {
			case event.Kind != room.EventMessage:
				w.Fatalf("got %v after %d messages", event.Kind, n)
			case event.Delivery != pipe.Reliable:
				if age := ageOf(event.Data); age > 10*time.Second {
					w.Fatalf("an unreliable message waited out the pause: %v", age)
				}
			case numberOf(event.Data) != n:
				w.Fatalf("got message %d, want %d", numberOf(event.Data), n)
			default:
				n++
			}
		}
		for _, more := host.within(time.Second); more; _, more = host.within(time.Second) {
		}
		p.send(blitz.ClientData{Channel: blitz.Unreliable})
		host.expect(room.EventMessage, 1)
	})
}

func TestPausedWebClientThatLeavesIsHeardFirst(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{}, func(w *world) {
		host := w.player("host", "").hostRoom(1)
		p := w.pageIn(host.Code())
		host.expect(room.EventConnected, 1)
		host.host.SetLink(nearby, slow(400_000))
		for n, size := range []int{300_000, 16, 16, 16} {
			p.send(blitz.ClientData{Payload: numbered(n, size)})
		}
		w.must(p.ws.WriteMessage(websocket.CloseMessage, nil))
		host.expectNumbers(1, 4)
		host.expect(room.EventDisconnected, 1)
	})
}

func TestManySendersToASlowWebHostWhoseRoomIsThenDeleted(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{DropBacklog: 16, CloseBacklog: 128}, func(w *world) {
		const senders, count = 50, 40
		host := w.openPage().hostRoom()
		var clients []*occupant
		for id := range int32(senders) {
			clients = append(clients, w.player("sender", "").joinRoom(host.code))
			host.expect(blitz.Connected{ClientID: id + 1})
		}
		host.host.SetLink(nearby, slow(1_000_000))
		for _, client := range clients {
			for n := range count {
				client.say(numbered(n, 700), pipe.Reliable)
			}
		}
		next := map[int32]int{}
		for range senders * count {
			var data blitz.HostData
			w.must(data.Parse(host.next()))
			if len(data.Payload) != 700 || numberOf(data.Payload) != next[data.ClientID] {
				w.Fatalf("client %d's message %d is damaged or out of turn", data.ClientID, next[data.ClientID])
			}
			next[data.ClientID]++
		}
		for _, client := range clients {
			for range 8 {
				client.say(make([]byte, 700), pipe.Reliable)
			}
		}
		time.Sleep(100 * time.Millisecond)
		w.must(w.roomAPI().Do(w.Context(), http.MethodDelete, "/rooms/"+host.code, adminToken, nil, nil))
		last := host.next()
		for blitz.TypeOf(last) == blitz.TypeData {
			last = host.next()
		}
		var farewell blitz.Error
		w.must(farewell.Parse(last))
		w.wantErr(farewell.Code, blitz.ErrRoomClosed)
		host.expectClose("closed")
	})
}

func TestWebClientsDrawOnTheSharedBudgetForLargeMessages(t *testing.T) {
	t.Parallel()
	// One message of this size is all that clients may have unfinished.
	withWebRooms(t, relay.RoomLimits{MaxMessageSize: 128 << 20}, func(w *world) {
		host := w.openPage().hostRoom()
		hoarder, web, native := w.pageIn(host.code), w.pageIn(host.code), w.player("native", "").joinRoom(host.code)
		for id := range int32(3) {
			host.expect(blitz.Connected{ClientID: id + 1})
		}
		unfinished, err := hoarder.ws.NextWriter(websocket.BinaryMessage)
		w.must(err)
		_, err = unfinished.Write(make([]byte, 90_000))
		w.must(err)
		time.Sleep(time.Second)
		large := randomBytes(100_000)
		web.send(blitz.ClientData{Payload: large})
		native.say(large, pipe.Reliable)
		host.send(blitz.HostData{ClientID: 3, Payload: large})
		if event, _ := native.within(5 * time.Second); event.Kind != room.EventMessage {
			w.Fatal("the host's message had to wait")
		}
		time.Sleep(20 * time.Second)
		if len(host.messages) != 0 {
			w.Fatal("a large message passed a spent budget")
		}
		kinds := map[blitz.Type]int{}
		for range 3 {
			kinds[blitz.TypeOf(host.next())]++
		}
		if hoarder.expectClose("stalled"); kinds[blitz.TypeData] != 2 {
			w.Fatalf("the host got these types: %v", kinds)
		}
	})
}

func TestWebClientsFurthestBehindAreClosedWhenQueuesAreFull(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{}, func(w *world) {
		host := w.openPage().hostRoom()
		const stalled = 100 // each is counted for 2.8 MiB or more, and all have 256 MiB
		for id := range int32(stalled) {
			w.dialPage(nil).giveKey().askToJoin(host.code)
			host.expect(blitz.Connected{ClientID: id + 1})
		}
		host.send(blitz.HostData{ClientID: blitz.AllClients, Payload: make([]byte, 2_700_000)})
		time.Sleep(5 * time.Second)
		w.wantMetric(`room_closes_total{reason="overloaded"} 9`)
	})
}
