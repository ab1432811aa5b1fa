package udp

import (
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/testneed"
)

func listen(t *testing.T, address string, n int) []Socket {
	sockets, err := Listen(nil, address, n)
	if err != nil && address == "[::1]:0" {
		testneed.Missing(t, "IPv6 on loopback")
	} else if err != nil {
		t.Fatal(err)
	}
	for _, socket := range sockets {
		t.Cleanup(func() { socket.Close() })
	}
	return sockets
}

func eachKind(t *testing.T, test func(t *testing.T, open func(*testing.T) Socket)) {
	for name, open := range map[string]func(*testing.T) Socket{
		"IPv4": func(t *testing.T) Socket { return listen(t, "127.0.0.1:0", 1)[0] },
		"IPv6": func(t *testing.T) Socket { return listen(t, "[::1]:0", 1)[0] },
		"portable": func(t *testing.T) Socket {
			conn, err := net.ListenPacket("udp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			socket := Wrap(conn)
			t.Cleanup(func() { socket.Close() })
			return socket
		},
	} {
		t.Run(name, func(t *testing.T) { test(t, open) })
	}
}

func buffers(n int) []Packet {
	packets := make([]Packet, n)
	for i := range packets {
		packets[i].Data = make([]byte, 8)
	}
	return packets
}

func TestABadPacketCostsTheRestOfItsBatchNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, open func(*testing.T) Socket) {
		from, to, gone := open(t), open(t), open(t)
		gone.Close()
		failed := from.WriteBatch([]Packet{
			{Data: []byte("nobody"), Remote: gone.Addr()},
			{Data: []byte("one"), Remote: to.Addr()},
			{Data: make([]byte, 70000), Remote: to.Addr()},
			{Data: []byte("no port"), Remote: netip.AddrPortFrom(to.Addr().Addr(), 0)},
			{Data: append([]byte("cut off here"), make([]byte, 9000)...), Remote: to.Addr()},
			{Data: []byte("two"), Remote: to.Addr()},
		})
		if failed != 2 {
			t.Errorf("%d failed, want 2", failed)
		}
		want := []string{"one", "cut off ", "two"}
		for packets := buffers(2); len(want) > 0; {
			n, err := to.ReadBatch(packets, time.Time{})
			if err != nil {
				t.Fatal(err)
			}
			for _, packet := range packets[:n] {
				if string(packet.Data) != want[0] || packet.Remote != from.Addr() {
					t.Errorf("got %q from %v, want %q", packet.Data, packet.Remote, want[0])
				}
				want = want[1:]
			}
		}
		if n, err := from.PollBatch(buffers(1)); n != 0 || err != nil {
			t.Errorf("the sender read %d, %v", n, err)
		}
	})
}

func TestNoWakeOrArrivalIsMissed(t *testing.T) {
	eachKind(t, func(t *testing.T, open func(*testing.T) Socket) {
		socket, other, packets := open(t), open(t), buffers(1)
		read := func(deadline time.Time) int {
			n, err := socket.ReadBatch(packets, deadline)
			if err != nil {
				t.Fatal(err)
			}
			return n
		}
		read(time.Now().Add(time.Millisecond))
		for range 1000 {
			done := make(chan struct{}, 1)
			go func() { socket.Wake(); done <- struct{}{} }()
			read(time.Time{})
			<-done
			if n, err := socket.PollBatch(packets); n != 0 || err != nil { // which mutes a native socket
				t.Fatal(n, err)
			}
			go func() { other.WriteBatch([]Packet{{Data: []byte("x"), Remote: socket.Addr()}}); done <- struct{}{} }()
			for read(time.Time{}) == 0 {
			}
			<-done
		}
		socket.Close()
		socket.Wake()
		if _, err := socket.PollBatch(packets); err == nil {
			t.Error("a closed socket was read")
		}
	})
}

func TestSocketsShareAPortOnlyWithEachOther(t *testing.T) {
	sockets := listen(t, "127.0.0.1:0", 2)
	addr := sockets[0].Addr()
	if _, err := Listen(nil, addr.String(), 2); err == nil {
		t.Fatal("a second server bound the same port")
	}
	if !Native {
		return
	}
	if len(sockets) != 2 {
		testneed.Missing(t, "a kernel that allows SO_REUSEPORT after bind")
	}
	for range 64 {
		listen(t, "127.0.0.1:0", 1)[0].WriteBatch([]Packet{{Data: []byte("x"), Remote: addr}})
	}
	for i, socket := range sockets {
		if n, err := socket.ReadBatch(buffers(64), time.Now().Add(time.Minute)); n == 0 {
			t.Errorf("socket %d got nothing: %v", i, err)
		}
	}
}

func TestLongRunsOfOneSizeArriveAsTheyWereSent(t *testing.T) {
	eachKind(t, func(t *testing.T, open func(*testing.T) Socket) {
		from, to := open(t), open(t)
		var sent, batch []Packet
		for i := range 80 {
			sent = append(sent, Packet{Data: []byte{byte(i), 1, 2}[:1+i/70+i/78], Remote: to.Addr()})
		}
		refused := Packet{Data: []byte("no port"), Remote: netip.AddrPortFrom(to.Addr().Addr(), 0)}
		batch = slices.Insert(slices.Clone(sent), 75, refused, refused, refused)
		if failed := from.WriteBatch(batch); failed != 3 {
			t.Errorf("%d failed, want 3", failed)
		}
		for packets := buffers(16); len(sent) > 0; {
			n, err := to.ReadBatch(packets, time.Time{})
			if err != nil {
				t.Fatal(err)
			}
			for _, packet := range packets[:n] {
				if !slices.Equal(packet.Data, sent[0].Data) {
					t.Fatalf("got %v, want %v", packet.Data, sent[0].Data)
				}
				sent = sent[1:]
			}
		}
	})
}
