package systemtest

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/sdk/room"
)

func TestLargeRoomMessageCostsABystanderNothing(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		host := w.player("host", "").hostRoom(2)
		sender, bystander := host.admit("sender", 1), host.admit("bystander", 2)
		host.host.SetLink(nearby, simnet.Link{Delay: nearby.Delay, BitsPerSecond: 600_000})
		sender.say(make([]byte, 2_700_000), pipe.Reliable)
		const count = 1500
		for n := range count {
			bystander.say(numbered(n, 100), pipe.Reliable)
			bystander.say(numbered(n, 100), pipe.Unreliable)
			time.Sleep(time.Second / 30)
		}
		got := map[pipe.Delivery]int{}
		for event, ok := host.within(time.Minute); ok; event, ok = host.within(time.Minute) {
			if event.Kind == room.EventMessage && event.From == 2 {
				got[event.Delivery]++
			}
		}
		if got[pipe.Reliable] != count || got[pipe.Unreliable] < count*2/3 || bystander.Err() != nil {
			w.Fatalf("of %d messages of each kind, %v came (%v)", count, got, bystander.Err())
		}
	})
}

func TestRoomConnectionWithNoRoleCannotStartALargeMessage(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		request := w.roomTraffic(w.player("host", "").hostRoom(1).Code())[0]
		time.Sleep(time.Second)
		connections := w.relay.Connections()
		_, send := w.stranger(relay.DefaultRoomPort)
		send(request)
		for part := range uint16(8) {
			header := binary.LittleEndian.AppendUint16([]byte{0x81}, part)
			header = binary.LittleEndian.AppendUint16(append(header, 2, 1, 0), part)
			send(append(append(header, 0xff, 0xff), make([]byte, 1340)...))
		}
		if time.Sleep(time.Second); w.relay.Connections() != connections {
			w.Fatal("it is still connected")
		}
	})
}

// relayedMessages is a session that passes on copies of its messages.
type relayedMessages chan []byte

func (m relayedMessages) Message(_ time.Time, _ litenet.Mode, b []byte) { m <- append([]byte{}, b...) }
func (relayedMessages) Drained(time.Time)                               {}
func (relayedMessages) Closed(time.Time, litenet.Reason, []byte)        {}

func TestRoomHostMaySendTheLargestPayloadThatBlitzForwards(t *testing.T) {
	t.Parallel()
	withRooms(t, func(w *world) {
		const largest = 2_744_318 // more than sdk/room will send
		config, messages := w.player("host", "").roomConfig(), make(relayedMessages, 8)
		host, err := litenet.Dial(w.Context(),
			litenet.DialConfig{Address: config.Address, Key: config.Key, Network: config.Network},
			func(*litenet.Peer) litenet.Session { return messages })
		w.must(err)
		defer func() {
			host.Close(nil)
			<-host.Done()
		}()
		w.must(host.Send(litenet.Reliable, []byte{byte(blitz.TypeHostRegister), 1, 0}, nil))
		var created blitz.RoomCreated
		w.must(created.Parse(<-messages))
		client := w.player("client", "").joinRoom(string(created.RoomCode))
		time.Sleep(time.Second)
		head, _ := blitz.HostData{ClientID: 1}.AppendBinary(nil)
		w.must(host.Send(litenet.Reliable, head, make([]byte, largest)))
		if got := len(client.expect(room.EventMessage, 0).Data); got != largest {
			w.Fatalf("got %d bytes", got)
		}
	})
}
