package udp

import (
	"net/netip"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/testneed"
)

func TestWildcardWorksWhereSocketOptionsAreRefused(t *testing.T) {
	testneed.Sandbox(t, func() {
		sockets, err := Listen(nil, "0.0.0.0:0", 2)
		if err != nil {
			t.Fatal(err)
		}
		socket := sockets[0]
		defer socket.Close()
		self := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), socket.Addr().Port())
		packets := []Packet{{Data: []byte("hello"), Remote: self}}
		for range 2 { // the second is a reply, with the addresses that the first was read with
			if socket.WriteBatch(packets) > 0 {
				t.Fatalf("%+v was not sent", packets[0])
			}
			packets[0] = Packet{Data: make([]byte, 100)}
			for n, deadline := 0, time.Now().Add(20*time.Second); n == 0 && err == nil && time.Now().Before(deadline); {
				n, err = socket.ReadBatch(packets, deadline)
			}
			if err != nil || string(packets[0].Data) != "hello" {
				t.Fatalf("got %+v, %v", packets[0], err)
			}
		}
	})
}
