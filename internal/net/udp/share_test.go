package udp

import (
	"net"
	"testing"
	"time"
)

func TestShareSplitsAPortByItsFirstTwoBytes(t *testing.T) {
	for name, hide := range map[string]bool{"by the system if it can": false, "by the owner": true} {
		t.Run(name, func(t *testing.T) {
			owner, err := net.ListenPacket("udp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer owner.Close()
			if hide {
				owner = struct{ net.PacketConn }{owner}
			}
			sockets, divert := Share(owner, 0x0e, 3, func() { t.Error("the queue overflowed") })
			for _, socket := range sockets {
				defer socket.Close()
			}
			if rival, err := net.ListenPacket("udp", owner.LocalAddr().String()); err == nil {
				rival.Close()
				t.Error("another program could bind the port")
			}
			client, err := net.Dial("udp", owner.LocalAddr().String())
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			for _, datagram := range []string{"\x0e\x03", "\x0e\x04", "\x0e\x05", "\x40\x01"} {
				_, _ = client.Write([]byte(datagram))
			}

			deadline, buf := time.Now().Add(30*time.Second), make([]byte, 16)
			_ = owner.SetReadDeadline(deadline)
			for {
				n, from, err := owner.ReadFrom(buf)
				if err == nil && divert != nil && divert(buf[:n], addrPortOf(from)) {
					continue
				} else if string(buf[:n]) != "\x40\x01" {
					t.Fatalf("the owner read %q, %v", buf[:n], err)
				}
				break
			}
			for second := 3; second <= 5; second++ {
				packets, n := []Packet{{Data: buf}}, 0
				for n == 0 && time.Now().Before(deadline) {
					n, _ = sockets[second%len(sockets)].ReadBatch(packets, deadline)
				}
				if n == 0 || int(packets[0].Data[1]) != second {
					t.Errorf("socket %d of %d read %q", second%len(sockets), len(sockets), packets[0].Data)
				}
			}
		})
	}
}
